#pragma once

#include "opencl/device.h"

namespace clove::opencl {

// Host memory that the device can reach by itself. Copies to and from it are faster, and need not block.
class Pinned {
 public:
  Pinned(const Device& device, size_t size);
  ~Pinned();
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

  [[nodiscard]] void* data() const { return mapped_; }

 private:
  const Device& device_;
  Owned<cl_mem> memory_;
  void* mapped_ = nullptr;
};

}  // namespace clove::opencl
