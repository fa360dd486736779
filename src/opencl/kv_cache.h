// The pages of keys and values, and each sequence's table of them.
//
// Page p of a pool is at the same place in the own buffers of each step that uses the pool. A step has up to
// kCacheBuffers of them, all arguments of its kernels, so where a page lies changes no result. They grow as pages come
// into use.
#pragma once

#include <deque>
#include <map>

#include "opencl/arena.h"
#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::opencl {

inline constexpr uint32_t kCacheBuffers = 16;

class PagePool {
 public:
  PagePool(Device& device, Arena& arena, const steps::Model& model, const std::vector<bool>& runs,
           const steps::Capacity& capacity, const steps::Capacity& laid_out, steps::Pool pool);

  void map_page(uint32_t sequence, uint32_t index, uint32_t page);

  [[nodiscard]] const Region& table() const { return table_; }
  [[nodiscard]] uint32_t sequence_pages() const { return sequence_pages_; }
  [[nodiscard]] uint32_t buffer_pages() const { return buffer_pages_; }  // a power of two
  [[nodiscard]] const std::deque<Buffer>& buffers(size_t step) const { return layers_.at(step).buffers; }

  // The buffer of a mapped page, and its offset there.
  [[nodiscard]] std::pair<const Buffer*, size_t> place_of(size_t step, uint32_t page) const {
    return {&buffers(step).at(page / buffer_pages_), page % buffer_pages_ * layers_.at(step).page_bytes};
  }

 private:
  struct Layer {
    size_t page_bytes = 0;
    std::deque<Buffer> buffers;
  };

  void grow(uint32_t pages);

  Device& device_;
  Region& table_;
  uint32_t sequence_pages_;
  uint32_t most_pages_;
  uint32_t buffer_pages_;
  uint32_t pages_ = 0;
  size_t page_bytes_ = 0;  // over all layers
  std::map<size_t, Layer> layers_;
};

class KvCache {
 public:
  // The longest context, up to the one asked for, that buffers of this size can hold for all sequences.
  static uint32_t longest_context(const steps::Model& model, const steps::Capacity& asked, uint64_t largest_buffer);

  // It holds the caches that the steps marked in `runs` use. Its kernels are those of a cache of the capacity
  // `laid_out`, which is no smaller.
  KvCache(Device& device, Arena& arena, const steps::Model& model, const std::vector<bool>& runs,
          const steps::Capacity& capacity, const steps::Capacity& laid_out)
      : whole_(device, arena, model, runs, capacity, laid_out, steps::Pool::whole),
        windowed_(device, arena, model, runs, capacity, laid_out, steps::Pool::windowed) {}

  PagePool& pool(steps::Pool pool) { return pool == steps::Pool::whole ? whole_ : windowed_; }
  [[nodiscard]] const PagePool& pool_of(const steps::Attention& step) const {
    return step.window == 0 ? whole_ : windowed_;
  }

 private:
  PagePool whole_;
  PagePool windowed_;
};

}  // namespace clove::opencl
