#include "opencl/pinned.h"

namespace clove::opencl {

Pinned::Pinned(const Device& device, size_t size) : device_(device) {
  constexpr std::string_view kAction = "share memory with the host";
  memory_ = create(kAction, api().clCreateBuffer, device.context(), CL_MEM_ALLOC_HOST_PTR, size, nullptr);
  cl_int status = CL_SUCCESS;
  mapped_ = api().clEnqueueMapBuffer(device.queue(), memory_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0,
                                     nullptr, nullptr, &status);
  check(status, kAction);
}

// NOLINTNEXTLINE(bugprone-exception-escape): api() throws only while it loads
Pinned::~Pinned() {
  api().clEnqueueUnmapMemObject(device_.queue(), memory_.get(), mapped_, 0, nullptr, nullptr);
  api().clFinish(device_.queue());
}

}  // namespace clove::opencl
