// Brings picked tokens to the host without making the host wait.
#pragma once

#include <array>
#include <span>

#include "opencl/device.h"
#include "steps/backend.h"

namespace clove::opencl {

class PickQueue {
 public:
  explicit PickQueue(const Device& device);
  ~PickQueue();
  PickQueue(const PickQueue&) = delete;
  PickQueue& operator=(const PickQueue&) = delete;

  // Of the buffer that kernels/pick.cl writes: the count of its launches so far, and then the tokens.
  static constexpr size_t kWords = 1 + steps::kWidestDecode;

  // Queues a read of the first `count` tokens of `picks`, once after each launch.
  void push(const Buffer& picks, uint32_t count);

  // Waits for the oldest read. The tokens last until the next push(). An Error if its launch has not run.
  std::span<const steps::Token> pop();

  // The device must be idle.
  void clear() { popped_ = pushed_; }

 private:
  static constexpr size_t kSlots = 2;

  struct Slot {
    Owned<cl_event> arrival;
    uint32_t count = 0;
  };

  [[nodiscard]] steps::Token* words(size_t turn) const { return mapped_ + turn % kSlots * kWords; }

  const Device& device_;
  Owned<cl_mem> pinned_;  // a read into ordinary memory would block on some drivers
  steps::Token* mapped_ = nullptr;
  std::array<Slot, kSlots> slots_;
  size_t pushed_ = 0;
  size_t popped_ = 0;
};

}  // namespace clove::opencl
