#include "engine/held_pages.h"

#include "base/numbers.h"

namespace clove::engine {

using steps::kPagePositions;

void HeldPages::cover(uint32_t sequence, uint32_t first, uint32_t end) {
  for (uint32_t index = first / kPagePositions; index * kPagePositions < end; ++index) {
    if (pages_.contains(index)) continue;
    const uint32_t page = numbers_.take();
    try {
      backend_.map_page(pool_, sequence, index, page);
    } catch (...) {
      numbers_.give_back(page);
      throw;
    }
    pages_[index] = page;
  }
}

bool HeldPages::covers(uint32_t first, uint32_t end) const {
  for (uint32_t index = first / kPagePositions; first < end && index * kPagePositions < end; ++index) {
    if (!pages_.contains(index)) return false;
  }
  return true;
}

void HeldPages::release(uint32_t first, uint32_t end) {
  auto page = pages_.lower_bound(divide_up(first, kPagePositions));
  for (; page != pages_.end() && page->first < end / kPagePositions; page = pages_.erase(page))
    numbers_.give_back(page->second);
}

}  // namespace clove::engine
