#include "opencl/pick_queue.h"

#include <stdexcept>

#include "base/error.h"

namespace clove::opencl {

PickQueue::PickQueue(const Device& device) : device_(device) {
  constexpr size_t kBytes = kSlots * kWords * sizeof(steps::Token);
  constexpr std::string_view kAction = "share memory with the host";
  pinned_ = create(kAction, api().clCreateBuffer, device.context(), CL_MEM_ALLOC_HOST_PTR, kBytes, nullptr);
  cl_int status = CL_SUCCESS;
  mapped_ = static_cast<steps::Token*>(api().clEnqueueMapBuffer(
      device.queue(), pinned_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, kBytes, 0, nullptr, nullptr, &status));
  check(status, kAction);
}

PickQueue::~PickQueue() {
  api().clEnqueueUnmapMemObject(device_.queue(), pinned_.get(), mapped_, 0, nullptr, nullptr);
  api().clFinish(device_.queue());
}

void PickQueue::push(const Buffer& picks, uint32_t count) {
  if (pushed_ - popped_ == kSlots) throw std::logic_error("too many picks are waiting");
  cl_event arrival = nullptr;
  check(api().clEnqueueReadBuffer(device_.queue(), picks.handle(), CL_FALSE, 0, (1 + count) * sizeof(steps::Token),
                                  words(pushed_), 0, nullptr, &arrival),
        "return a token");
  slots_.at(pushed_++ % kSlots) = {Owned<cl_event>(arrival), count};
  device_.flush();
}

std::span<const steps::Token> PickQueue::pop() {
  if (pushed_ == popped_) throw std::logic_error("no picks are waiting");
  const Slot& slot = slots_.at(popped_ % kSlots);
  cl_event arrival = slot.arrival.get();
  check(api().clWaitForEvents(1, &arrival), "finish a token");
  const steps::Token* arrived = words(popped_++);
  if (static_cast<uint32_t>(*arrived) != static_cast<uint32_t>(popped_)) {
    fail(
        "the driver of {} dropped work without an error, as after a reset: load the model again, perhaps with a lower "
        "-ub",
        device_.profile().name);
  }
  return {arrived + 1, slot.count};
}

}  // namespace clove::opencl
