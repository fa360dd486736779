#include "cpu/kv_cache.h"

namespace clove::cpu {

using steps::kPagePositions;

std::span<uint8_t> KvCache::page(size_t owner, uint32_t number) {
  std::vector<std::vector<uint8_t>>& pages = pages_[owner];
  if (number >= pages.size()) pages.resize(number + 1);
  if (pages[number].empty()) {
    pages[number].resize(kPagePositions * steps::position_bytes(step_at(owner)));
    bytes_ += pages[number].size();
  }
  return pages[number];
}

void KvCache::touch(size_t owner, uint32_t sequence, uint32_t first, uint32_t last) {
  for (uint32_t index = first / kPagePositions; index <= last / kPagePositions; ++index)
    page(owner, tables_.page(step_at(owner), sequence, index));
}

uint8_t* KvCache::run(size_t owner, uint32_t sequence, uint32_t position, uint32_t kv_head) {
  const steps::Attention& step = step_at(owner);
  std::vector<uint8_t>& held = pages_[owner][tables_.page(step, sequence, position / kPagePositions)];
  const size_t first =
      kv_head * kPagePositions + position % kPagePositions / steps::kRunPositions * steps::kRunPositions;
  return &held[first * (held.size() / kPagePositions / step.kv_heads)];
}

}  // namespace clove::cpu
