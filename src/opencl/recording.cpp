#include "opencl/recording.h"

#include <algorithm>

#include "base/error.h"

namespace clove::opencl {

// The extension is provisional, and its headers differ in the names of these types. Their sizes have stayed.
struct Recording::Functions {
  explicit Functions(cl_platform_id platform) {
    const auto look_up = [&]<typename Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(api().clGetExtensionFunctionAddressForPlatform(platform, name));
      if (function == nullptr) fail("the driver lacks {}: use --tuning replays=0", name);
    };
    look_up(create, "clCreateCommandBufferKHR");
    look_up(add, "clCommandNDRangeKernelKHR");
    look_up(finalize, "clFinalizeCommandBufferKHR");
    look_up(enqueue, "clEnqueueCommandBufferKHR");
    look_up(release, "clReleaseCommandBufferKHR");
  }

  void*(CL_API_CALL* create)(cl_uint, const cl_command_queue*, const cl_ulong*, cl_int*) = nullptr;
  cl_int(CL_API_CALL* add)(void*, cl_command_queue, const cl_ulong*, cl_kernel, cl_uint, const size_t*, const size_t*,
                           const size_t*, cl_uint, const cl_uint*, cl_uint*, void*) = nullptr;
  cl_int(CL_API_CALL* finalize)(void*) = nullptr;
  cl_int(CL_API_CALL* enqueue)(cl_uint, cl_command_queue*, void*, cl_uint, const cl_event*, cl_event*) = nullptr;
  cl_int(CL_API_CALL* release)(void*) = nullptr;
};

struct Recording::Take {
  std::vector<std::shared_ptr<void>> buffers;  // one for each flush
  Owned<cl_event> end;
};

Recording::Recording(const Device& device, std::vector<Range> ranges, uint32_t launches_per_flush)
    : device_(device),
      ranges_(std::move(ranges)),
      launches_per_flush_(launches_per_flush),
      functions_(std::make_unique<Functions>(device.profile().platform)),
      takes_(2) {}

// NOLINTNEXTLINE(bugprone-exception-escape): api() throws only while it loads
Recording::~Recording() { api().clFinish(device_.queue()); }

void Recording::record(Take& take) const {
  constexpr std::string_view kAction = "record a command buffer";
  cl_command_queue queue = device_.queue();
  std::vector<std::shared_ptr<void>> buffers;
  for (size_t first = 0; first < ranges_.size(); first += launches_per_flush_) {
    cl_int status = CL_SUCCESS;
    void* buffer = functions_->create(1, &queue, nullptr, &status);
    check(status, kAction);
    buffers.emplace_back(buffer, functions_->release);
    cl_uint point = 0;
    for (size_t i = first; i < std::min<size_t>(first + launches_per_flush_, ranges_.size()); ++i) {
      const cl_uint previous = point;
      check(
          functions_->add(buffer, nullptr, nullptr, ranges_[i].kernel, 3, nullptr, ranges_[i].threads.data(),
                          ranges_[i].group.data(), i > first ? 1 : 0, i > first ? &previous : nullptr, &point, nullptr),
          kAction);
    }
    check(functions_->finalize(buffer), kAction);
  }
  take.buffers = std::move(buffers);
}

void Recording::play() {
  Take& take = takes_[played_++ % takes_.size()];
  if (take.buffers.empty()) record(take);
  if (cl_event end = take.end.get()) check(api().clWaitForEvents(1, &end), "finish its work");
  for (const std::shared_ptr<void>& buffer : take.buffers) {
    cl_event end = nullptr;
    check(functions_->enqueue(0, nullptr, buffer.get(), 0, nullptr, &end), "run a command buffer");
    take.end.reset(end);
    device_.flush();
  }
}

}  // namespace clove::opencl
