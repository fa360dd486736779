#include "opencl/plan.h"

#include <algorithm>
#include <utility>

namespace clove::opencl {
namespace {

cl_int set_argument(cl_kernel kernel, cl_uint index, const Buffer* buffer) {
  cl_mem handle = buffer == nullptr ? nullptr : buffer->handle();
  return api().clSetKernelArg(kernel, index, sizeof(cl_mem), &handle);
}

cl_int set_argument(cl_kernel kernel, cl_uint index, ImageOver image) {
  cl_mem handle = image.buffer->image();
  return api().clSetKernelArg(kernel, index, sizeof(cl_mem), &handle);
}

cl_int set_argument(cl_kernel kernel, cl_uint index, uint32_t number) {
  return api().clSetKernelArg(kernel, index, sizeof number, &number);
}

cl_int set_argument(cl_kernel kernel, cl_uint index, const Words& words) {
  std::array<uint32_t, 4> numbers{};
  std::ranges::transform(words, numbers.begin(), [](const Word& word) {
    const auto* region = std::get_if<const Region*>(&word);
    return region != nullptr ? (*region)->offset() : std::get<uint32_t>(word);
  });
  return api().clSetKernelArg(kernel, index, sizeof numbers, numbers.data());
}

}  // namespace

void Stopwatch::add(const std::string& name, Work work, Owned<cl_event> event) {
  constexpr size_t kMostLaps = 8192;
  laps_.push_back({steps::count_launch(times_, name, work), std::move(event)});
  if (laps_.size() == kMostLaps) collect();
}

void Stopwatch::collect() {
  for (const Lap& lap : laps_) {
    cl_event event = lap.event.get();
    check(api().clWaitForEvents(1, &event), "finish its work");
    const auto clock = [&](cl_profiling_info moment) {
      return query<cl_ulong>(api().clGetEventProfilingInfo, event, moment);
    };
    times_[lap.step].seconds +=
        1e-9 * static_cast<double>(clock(CL_PROFILING_COMMAND_END) - clock(CL_PROFILING_COMMAND_START));
  }
  laps_.clear();
}

std::vector<steps::StepTime> Stopwatch::take() {
  collect();
  return std::exchange(times_, {});
}

std::set<ProgramSpec> programs_of(std::span<const Launch> launches) {
  std::set<ProgramSpec> specs;
  for (const Launch& launch : launches) specs.insert(launch.program);
  return specs;
}

Plan::Plan(std::vector<Launch> launches, const Programs& programs) : launches_(std::move(launches)) {
  for (const Launch& launch : launches_) kernels_.push_back(programs.make_kernel(launch.program));
}

void Plan::bind(const Device& device) {
  if (bound_generation_ == device.generation()) return;
  recording_.reset();
  for (size_t i = 0; i < launches_.size(); ++i) {
    cl_uint index = 0;
    for (const Argument& argument : launches_[i].arguments) {
      check(std::visit([&](const auto& value) { return set_argument(kernels_[i].get(), index++, value); }, argument),
            "take a kernel's arguments");
    }
  }
  bound_generation_ = device.generation();
}

void Plan::enqueue(const Device& device, const BatchShape& shape, uint32_t launches_per_flush, Stopwatch* stopwatch) {
  bind(device);
  uint32_t launched = 0;
  for (size_t i = 0; i < launches_.size(); ++i) {
    const Launch& launch = launches_[i];
    const Range range(kernels_[i].get(), launch.grid(shape), launch.program.group_size);
    if (range.empty()) continue;
    cl_event event = nullptr;
    check(api().clEnqueueNDRangeKernel(device.queue(), range.kernel, 3, nullptr, range.threads.data(),
                                       range.group.data(), 0, nullptr, stopwatch == nullptr ? nullptr : &event),
          "run a kernel");
    if (stopwatch != nullptr) stopwatch->add(launch.name, launch.work(shape), Owned<cl_event>(event));
    if (++launched % launches_per_flush == 0) device.flush();
  }
}

void Plan::replay(const Device& device, const BatchShape& shape, uint32_t launches_per_flush) {
  bind(device);
  ranges_.clear();
  for (size_t i = 0; i < launches_.size(); ++i) {
    const Range range(kernels_[i].get(), launches_[i].grid(shape), launches_[i].program.group_size);
    if (!range.empty()) ranges_.push_back(range);
  }
  if (!recording_ || recording_->ranges() != ranges_)
    recording_ = std::make_unique<Recording>(device, ranges_, launches_per_flush);
  recording_->play();
}

}  // namespace clove::opencl
