#include "opencl/arena.h"

#include <utility>

#include "base/numbers.h"

namespace clove::opencl {

void Region::reserve(size_t size) {
  constexpr size_t kAlignment = 128;
  if (size <= wanted_) return;
  wanted_ = round_up(size, kAlignment);
  arena_.outgrown_ = true;
}

void Region::write(size_t offset, const void* data, size_t size) const {
  arena_.settle().write(offset_ + offset, data, size);
}
void Region::read(size_t offset, void* data, size_t size) const { arena_.settle().read(offset_ + offset, data, size); }
void Region::store(size_t offset, const void* data, size_t size) const {
  arena_.settle().store(offset_ + offset, data, size);
}

void Region::move(size_t from, size_t to, size_t size) const {
  const Buffer& buffer = arena_.settle();
  buffer.copy(buffer, offset_ + from, offset_ + to, size);
}

const Buffer& Arena::settle() {
  if (!std::exchange(outgrown_, false)) return buffer_;
  Buffer larger(device_, kPurpose);
  try {
    size_t end = 0;
    for (const Region& region : regions_) end += region.wanted_;
    larger.reserve(end);
    end = 0;
    for (const Region& region : regions_) {
      if (region.size_ > 0) larger.copy(buffer_, region.offset_, end, region.size_);
      end += region.wanted_;
    }
    device_.finish();
  } catch (...) {
    for (Region& region : regions_) region.wanted_ = region.size_;
    throw;
  }
  buffer_.swap(larger);
  size_t end = 0;
  for (Region& region : regions_) {
    region.offset_ = std::exchange(end, end + region.wanted_);
    region.size_ = region.wanted_;
  }
  return buffer_;
}

}  // namespace clove::opencl
