// The host's copy of which page holds each sequence's positions.
#pragma once

#include <array>
#include <vector>

#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::steps {

inline Pool pool_of(const Attention& step) { return step.window == 0 ? Pool::whole : Pool::windowed; }

class PageTables {
 public:
  void map(Pool pool, uint32_t sequence, uint32_t index, uint32_t page) {
    std::vector<Table>& tables = pools_.at(static_cast<size_t>(pool));
    if (sequence >= tables.size()) tables.resize(sequence + 1);
    if (index >= tables[sequence].size()) tables[sequence].resize(index + 1);
    tables[sequence][index] = page;
  }

  [[nodiscard]] uint32_t page(const Attention& step, uint32_t sequence, uint32_t index) const {
    return pools_.at(static_cast<size_t>(pool_of(step))).at(sequence).at(index);
  }

 private:
  using Table = std::vector<uint32_t>;
  std::array<std::vector<Table>, 2> pools_;
};

}  // namespace clove::steps
