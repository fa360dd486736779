#include "opencl/kv_cache.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/numbers.h"

namespace clove::opencl {
namespace {

using steps::kPagePositions;

// A buffer is held twice while it grows, and the cache may be one growth ahead of its use. These bound both.
constexpr uint64_t kPreferredBufferBytes = 64 << 20;
constexpr uint64_t kGrowthBytes = 64 << 20;

size_t page_bytes(const steps::Step& step) {
  const auto* attention = std::get_if<steps::Attention>(&step.operation);
  return attention == nullptr
             ? 0
             : size_t{2} * kPagePositions * attention->kv_heads * attention->head_size * sizeof(uint16_t);
}

// A power of two, and one at least.
uint32_t pages_within(uint64_t bytes, const steps::Model& model) {
  size_t largest = 1;
  for (const steps::Step& step : model.steps) largest = std::max(largest, page_bytes(step));
  return static_cast<uint32_t>(std::bit_floor(std::max<uint64_t>(bytes / largest, 1)));
}

}  // namespace

uint32_t KvCache::longest_context(const steps::Model& model, const steps::Capacity& asked, uint64_t largest_buffer) {
  const uint64_t pages = uint64_t{kCacheBuffers} * pages_within(largest_buffer, model) / asked.sequences;
  return static_cast<uint32_t>(std::min<uint64_t>(asked.context, pages * kPagePositions));
}

KvCache::KvCache(Device& device, Arena& arena, const steps::Model& model, const steps::Capacity& capacity)
    : device_(device),
      table_(arena.add()),
      sequence_pages_(divide_up(capacity.context, kPagePositions)),
      most_pages_(sequence_pages_ * capacity.sequences),
      buffer_pages_(std::max(pages_within(std::min(kPreferredBufferBytes, device.profile().largest_buffer), model),
                             std::bit_ceil(divide_up(most_pages_, kCacheBuffers)))) {
  table_.reserve(most_pages_ * sizeof(uint32_t));
  for (size_t step = 0; step < model.steps.size(); ++step) {
    const size_t bytes = page_bytes(model.steps[step]);
    if (bytes == 0) continue;
    Layer& layer = layers_[step];
    layer.page_bytes = bytes;
    page_bytes_ += bytes;
    for (uint32_t page = 0; page < most_pages_; page += buffer_pages_)
      layer.buffers.emplace_back(device, "the KV cache");
  }
}

void KvCache::grow(uint32_t pages) {
  // Doubling, from a start that short replies never outgrow, and then in steps of equal size.
  constexpr uint32_t kFirstPages = 8;
  const auto step = static_cast<uint32_t>(std::max<uint64_t>(kGrowthBytes / std::max<size_t>(page_bytes_, 1), 1));
  pages = std::min({std::bit_ceil(std::max(pages, kFirstPages)), round_up(pages, step), most_pages_});
  device_.require_memory((pages - pages_) * page_bytes_,
                         fmt::format("a KV cache of {} tokens", pages * kPagePositions));
  for (auto& [index, layer] : layers_) {
    for (uint32_t first = 0; first < pages; first += buffer_pages_) {
      layer.buffers[first / buffer_pages_].reserve(std::min(pages - first, buffer_pages_) * layer.page_bytes);
    }
  }
  pages_ = pages;
}

void KvCache::map_page(uint32_t sequence, uint32_t index, uint32_t page) {
  if (page >= most_pages_ || index >= sequence_pages_) fail("the KV cache is full: raise -c");
  if (page >= pages_) grow(page + 1);
  table_.store((size_t{sequence} * sequence_pages_ + index) * sizeof page, &page, sizeof page);
}

}  // namespace clove::opencl
