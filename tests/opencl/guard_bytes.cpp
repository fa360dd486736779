// Gives every buffer of every test a tail of known bytes, and checks it when the buffer is released. It also puts in
// the stand-in that the environment asks for.
#include <algorithm>
#include <array>
#include <map>

#include "stand_ins.h"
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
  if (!buffers.contains(buffer)) return driver.clReleaseMemObject(buffer);  // an image
  const Guarded guarded = buffers.extract(buffer).mapped();
  Guard guard{};
  driver.clEnqueueReadBuffer(guarded.queue, buffer, CL_TRUE, guarded.size, guard.size(), guard.data(), 0, nullptr,
                             nullptr);
  EXPECT_EQ(std::ranges::count(guard, kPattern), guard.size()) << "written past a buffer of " << guarded.size;
  return driver.clReleaseMemObject(buffer);
}

class GuardBytes : public testing::Environment {
 public:
  void TearDown() override { layer_.reset(); }
  void SetUp() override {
    driver = api();
    api().clCreateCommandQueue = create_queue;
    api().clCreateBuffer = create_buffer;
    api().clReleaseMemObject = release_buffer;
    const std::string stand_in = setting("CLOVE_TEST_STAND_IN", "");
    if (stand_in == "matrix") stand_in_for_matrix_units(layer_.emplace());
    if (stand_in == "adreno") pose_as_adreno(layer_.emplace(), true);
    if (stand_in == "mali") pose_as_mali(layer_.emplace(), true);
    fmt::print("Testing on {}\n", test_options().profile.name);
  }

 private:
  std::optional<DriverLayer> layer_;
};

[[maybe_unused]] const testing::Environment* const kGuardBytes = testing::AddGlobalTestEnvironment(new GuardBytes);

}  // namespace
}  // namespace clove::test
