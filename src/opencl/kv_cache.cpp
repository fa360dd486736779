#include "opencl/kv_cache.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/numbers.h"
#include "steps/cache_layout.h"
#include "steps/page_tables.h"

namespace clove::opencl {
namespace {

using steps::kPagePositions;
using steps::Pool;

// A buffer is held twice while it grows, and the cache may be one growth ahead of its use. These bound both.
constexpr uint64_t kPreferredBufferBytes = 64 << 20;
constexpr uint64_t kGrowthBytes = 64 << 20;

size_t page_bytes(const steps::Step& step, Pool pool) {
  const auto* attention = std::get_if<steps::Attention>(&step.operation);
  if (attention == nullptr || steps::pool_of(*attention) != pool) return 0;
  return kPagePositions * steps::position_bytes(*attention);
}

// A power of two, and one at least.
uint32_t pages_within(uint64_t bytes, const steps::Model& model, Pool pool) {
  size_t largest = 1;
  for (const steps::Step& step : model.steps) largest = std::max(largest, page_bytes(step, pool));
  return static_cast<uint32_t>(std::bit_floor(std::max<uint64_t>(bytes / largest, 1)));
}

uint32_t pages_for(const steps::Model& model, const steps::Capacity& capacity, Pool pool) {
  return steps::most_sequence_pages(pool, model.widest_window(), capacity) * capacity.sequences;
}

}  // namespace

uint32_t KvCache::longest_context(const steps::Model& model, const steps::Capacity& asked, uint64_t largest_buffer) {
  uint64_t context = asked.context;
  for (const Pool pool : {Pool::whole, Pool::windowed}) {
    const uint64_t pages = uint64_t{kCacheBuffers} * pages_within(largest_buffer, model, pool) / asked.sequences;
    if (pages < steps::most_sequence_pages(pool, model.widest_window(), asked))
      context = std::min(context, pages * kPagePositions);
  }
  return static_cast<uint32_t>(context);
}

PagePool::PagePool(Device& device, Arena& arena, const steps::Model& model, const std::vector<bool>& runs,
                   const steps::Capacity& capacity, const steps::Capacity& laid_out, Pool pool)
    : device_(device),
      table_(arena.add()),
      sequence_pages_(divide_up(capacity.context, kPagePositions)),
      most_pages_(pages_for(model, capacity, pool)),
      buffer_pages_(
          std::max(pages_within(std::min(kPreferredBufferBytes, device.profile().largest_buffer), model, pool),
                   std::bit_ceil(divide_up(pages_for(model, laid_out, pool), kCacheBuffers)))) {
  for (size_t step = 0; step < model.steps.size(); ++step) {
    const size_t bytes = page_bytes(model.steps[step], pool);
    if (bytes == 0 || !runs[step]) continue;
    Layer& layer = layers_[std::get<steps::Attention>(model.steps[step].operation).cache_of.value_or(step)];
    if (layer.page_bytes != 0) continue;
    layer.page_bytes = bytes;
    page_bytes_ += bytes;
    for (uint32_t page = 0; page < pages_for(model, laid_out, pool); page += buffer_pages_)
      layer.buffers.emplace_back(device, "the KV cache");
  }
  if (!layers_.empty()) table_.reserve(size_t{sequence_pages_} * capacity.sequences * sizeof(uint32_t));
}

void PagePool::grow(uint32_t pages) {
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

void PagePool::map_page(uint32_t sequence, uint32_t index, uint32_t page) {
  if (layers_.empty()) return;
  if (page >= most_pages_ || index >= sequence_pages_) fail("the KV cache is full: raise -c");
  if (page >= pages_) grow(page + 1);
  table_.store((size_t{sequence} * sequence_pages_ + index) * sizeof page, &page, sizeof page);
}

}  // namespace clove::opencl
