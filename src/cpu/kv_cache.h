// The CPU's pages of keys and values. Each is allocated when a step first touches it.
#pragma once

#include <vector>

#include "steps/cache_layout.h"
#include "steps/page_tables.h"

namespace clove::cpu {

class KvCache {
 public:
  explicit KvCache(const steps::Model& model) : model_(model), pages_(model.steps.size()) {}

  steps::PageTables& tables() { return tables_; }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }

  // Of the step that owns the cache. A new page is zero.
  std::span<uint8_t> page(size_t owner, uint32_t number);

  // Makes sure of the pages that hold these positions, after which threads may call run().
  void touch(size_t owner, uint32_t sequence, uint32_t first, uint32_t last);

  // The run of one KV head that holds `position`.
  uint8_t* run(size_t owner, uint32_t sequence, uint32_t position, uint32_t kv_head);

 private:
  [[nodiscard]] const steps::Attention& step_at(size_t owner) const {
    return std::get<steps::Attention>(model_.steps[owner].operation);
  }

  const steps::Model& model_;
  steps::PageTables tables_;
  std::vector<std::vector<std::vector<uint8_t>>> pages_;  // [step][number]
  uint64_t bytes_ = 0;
};

}  // namespace clove::cpu
