// The pages that one sequence holds in one pool of the cache.
#pragma once

#include <map>

#include "engine/number_pool.h"
#include "steps/backend.h"

namespace clove::engine {

// Ranges are of positions, from `first` up to `end`.
class HeldPages {
 public:
  HeldPages(steps::Backend& backend, steps::Pool pool, NumberPool& numbers)
      : backend_(backend), pool_(pool), numbers_(numbers) {}
  ~HeldPages() { release_from(0); }
  HeldPages(const HeldPages&) = delete;
  HeldPages& operator=(const HeldPages&) = delete;

  void cover(uint32_t sequence, uint32_t first, uint32_t end);
  [[nodiscard]] bool covers(uint32_t first, uint32_t end) const;

  // Gives back the pages that lie wholly within the range.
  void release(uint32_t first, uint32_t end);
  void release_from(uint32_t first) { release(first, UINT32_MAX); }

 private:
  steps::Backend& backend_;
  steps::Pool pool_;
  NumberPool& numbers_;
  std::map<uint32_t, uint32_t> pages_;  // by their index in the sequence
};

}  // namespace clove::engine
