// Gives every buffer of every test a tail of known bytes, and checks it when the buffer is released.
#include <algorithm>
#include <array>
#include <map>

#include "tested_device.h"

namespace clove::test {
namespace {

using opencl::api;
using opencl::Api;

constexpr uint8_t kPattern = 0xFF;  // a NaN as a float of any width, so that reading it shows too
using Guard = std::array<uint8_t, 4096>;

struct Guarded {
  cl_command_queue queue;
  size_t size;
};

Api driver;
std::map<cl_context, cl_command_queue> queues;
std::map<cl_mem, Guarded> buffers;

cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                              cl_int* status) {
  return queues[context] = driver.clCreateCommandQueue(context, device, properties, status);
}

cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void* host, cl_int* status) {
  Guard guard;
  guard.fill(kPattern);
  cl_mem buffer = driver.clCreateBuffer(context, flags, size + guard.size(), host, status);
  if (buffer == nullptr) return nullptr;
  buffers[buffer] = {queues.at(context), size};
  *status = driver.clEnqueueWriteBuffer(queues.at(context), buffer, CL_TRUE, size, guard.size(), guard.data(), 0,
                                        nullptr, nullptr);
  return buffer;
}

cl_int release_buffer(cl_mem buffer) {
  const Guarded guarded = buffers.extract(buffer).mapped();
  Guard guard{};
  driver.clEnqueueReadBuffer(guarded.queue, buffer, CL_TRUE, guarded.size, guard.size(), guard.data(), 0, nullptr,
                             nullptr);
  EXPECT_EQ(std::ranges::count(guard, kPattern), guard.size()) << "written past a buffer of " << guarded.size;
  return driver.clReleaseMemObject(buffer);
}

class GuardBytes : public testing::Environment {
  void SetUp() override {
    driver = api();
    api().clCreateCommandQueue = create_queue;
    api().clCreateBuffer = create_buffer;
    api().clReleaseMemObject = release_buffer;
    fmt::print("Testing on {}\n", test_options().profile.name);
  }
};

[[maybe_unused]] const testing::Environment* const kGuardBytes = testing::AddGlobalTestEnvironment(new GuardBytes);

}  // namespace
}  // namespace clove::test
