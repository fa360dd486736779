// One buffer for all the small things that each layer's launches read and write.
//
// Drivers spend host time on every buffer that a launch names, about 0.3 us of NVIDIA's 4, and the host's time for
// launches is what limits decoding on small models and experts.
#pragma once

#include <list>

#include "opencl/device.h"

namespace clove::opencl {

class Arena;

// A part of an arena that starts empty and can grow, with Buffer's contracts. Launches refer to it by address.
class Region {
 public:
  explicit Region(Arena& arena) : arena_(arena) {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  [[nodiscard]] bool empty() const { return wanted_ == 0; }

  // In vectors of 16 bytes, once the arena has settled.
  [[nodiscard]] uint32_t offset() const { return static_cast<uint32_t>(offset_ / 16); }

  void reserve(size_t size);
  void write(size_t offset, const void* data, size_t size) const;
  void read(size_t offset, void* data, size_t size) const;
  void store(size_t offset, const void* data, size_t size) const;
  void move(size_t from, size_t to, size_t size) const;

 private:
  friend class Arena;

  Arena& arena_;
  size_t offset_ = 0;
  size_t size_ = 0;
  size_t wanted_ = 0;
};

class Arena {
 public:
  explicit Arena(Device& device) : device_(device), buffer_(device, kPurpose) {}

  Region& add() { return regions_.emplace_back(*this); }
  [[nodiscard]] const Buffer& buffer() const { return buffer_; }

  // Gives each region the size that it has reserved, all in one move. After an Error they are as they were before.
  const Buffer& settle();

 private:
  friend class Region;
  static constexpr std::string_view kPurpose = "a batch's activations";

  Device& device_;
  Buffer buffer_;
  std::list<Region> regions_;
  bool outgrown_ = false;
};

}  // namespace clove::opencl
