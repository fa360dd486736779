#include "engine/loading.h"

#include <algorithm>

#include "base/system.h"
#include "cpu/processor.h"
#include "engine/remembered_timings.h"
#include "opencl/capacity.h"
#include "opencl/processor.h"
#include "placement/runner.h"

namespace clove::engine {
namespace {

using placement::Placement;
using placement::Side;

constexpr uint32_t kCpuMicroBatch = 512;
constexpr uint32_t kReplyRoom = 4096;  // tokens past the prompt that fitting leaves room for, unless -c says

// From all of it, not what is free now, so that the placement does not vary from run to run.
uint64_t usable_host_memory() { return physical_memory() / 5 * 4; }

// A context that was not asked for ends where the device's memory does, so that a long reply ends as it should.
// That of `memory` is known to fit.
uint32_t fitting_context(const steps::Model& model, const Placement& placed, placement::Memory memory,
                         uint32_t wanted) {
  uint32_t fitting = std::min(memory.capacity.context, wanted);
  for (uint64_t too_long = uint64_t{wanted} + 1; fitting + 1 < too_long;) {
    memory.capacity.context = (fitting + too_long) / 2;
    if (placement::bytes_on(Side::gpu, model, placed, memory) <= memory.device) {
      fitting = memory.capacity.context;
    } else {
      too_long = memory.capacity.context;
    }
  }
  return fitting;
}

class Loader {
 public:
  Loader(const Settings& settings, std::optional<opencl::Options> gpu)
      : settings_(settings), gpu_(std::move(gpu)), cpu_{.threads = settings.threads} {
    if (!gpu_ && settings.wishes.needs_gpu())
      fail("--route asks for a GPU, and none is in use: change it, or name one with --device");
  }

  Loaded load(const steps::Model& model, uint32_t least_context, const Progress& progress) {
    const uint32_t wanted = std::max(least_context, settings_.capacity.context);
    steps::Capacity capacity = settings_.capacity;
    if (capacity.context == 0) capacity.context = model.trained_context;

    placement::Memory memory = memory_for(model, settle(model, capacity, gpu_.has_value()));
    if (settings_.capacity.context == 0)
      memory.capacity.context = std::min(memory.capacity.context, least_context + kReplyRoom);
    const Placement placed = placement::plan(model, gpu_ ? settings_.wishes : placement::Wishes{.gpu_layers = 0},
                                             memory, timings(model), settings_.log);

    const bool uses_gpu = std::ranges::contains(placement::steps_on(Side::gpu, placed), true);
    capacity = settle(model, capacity, uses_gpu);
    if (capacity.context < wanted) {
      fail(
          "buffers of {} bytes hold a context of only {} tokens: raise --max-buffer, or lower -c and shorten the "
          "prompt",
          gpu_.value().profile.largest_buffer, capacity.context);
    }
    if (uses_gpu) capacity.context = fitting_context(model, placed, memory, capacity.context);
    capacity.micro_batch = std::min(capacity.micro_batch, capacity.context);
    if (gpu_) {
      gpu_->times_steps = settings_.times_steps;
      gpu_->first_prompt = settings_.first_prompt;
    }
    cpu_.times_steps = settings_.times_steps;
    Loaded loaded = {open(model, placed, capacity, progress)};
    if (uses_gpu) {
      loaded.planned_device_memory = placement::bytes_on(Side::gpu, model, placed, memory) +
                                     opencl::working_bytes(model, capacity, gpu_.value().profile);
    }
    return loaded;
  }

 private:
  [[nodiscard]] steps::Capacity settle(const steps::Model& model, steps::Capacity asked, bool uses_gpu) const {
    if (uses_gpu && gpu_) return opencl::settle(model, asked, gpu_->profile, opencl::default_tuning(gpu_->profile));
    asked.micro_batch = std::min(asked.micro_batch == 0 ? kCpuMicroBatch : asked.micro_batch, asked.context);
    return asked;
  }

  [[nodiscard]] placement::Memory memory_for(const steps::Model& model, const steps::Capacity& capacity) const {
    placement::Memory memory = {.host = usable_host_memory(), .capacity = capacity};
    if (!gpu_) return memory;
    memory.shared = gpu_->profile.shares_host_memory;
    const uint64_t all = memory.shared ? std::min(gpu_->profile.memory, memory.host) : gpu_->profile.memory;
    memory.device =
        all - std::min(all, settings_.device_memory_taken + opencl::working_bytes(model, capacity, gpu_->profile));
    return memory;
  }

  [[nodiscard]] std::optional<placement::Timings> timings(const steps::Model& model) const {
    if (!gpu_ || settings_.measures_routes == Measuring::never || !settings_.wishes.leaves_a_choice()) return {};
    const opencl::DeviceProfile& profile = gpu_->profile;
    if (settings_.measures_routes == Measuring::unless_obvious && opencl::is_large_gpu(profile)) return {};
    const RememberedTimings remembered(settings_.cache_folder, *gpu_->store, model,
                                       fmt::format("{}\n{}\n{}\n{}", profile.name, profile.driver,
                                                   static_cast<int>(settings_.features), cpu::describe(cpu_)));
    if (std::optional<placement::Timings> known = remembered.find()) return known;

    try {
      placement::Timings measured = placement::measure(
          model, [&](const steps::Model& part, const Placement& placed, const steps::Capacity& asked) {
            return open(part, placed, settle(part, asked, true), ignore_progress);
          });
      remembered.store(measured, settings_.log);
      return measured;
    } catch (const Error& error) {
      settings_.log(LogLevel::detail, fmt::format("the routes were not timed: {}", error.what()));
      return {};
    }
  }

  [[nodiscard]] std::unique_ptr<steps::Backend> open(const steps::Model& model, const Placement& placed,
                                                     const steps::Capacity& capacity, const Progress& progress) const {
    placement::Processors processors;
    cpu::Options cpu = cpu_;
    const opencl::Holding holding = {placement::steps_on(Side::gpu, placed), placement::steps_on(Side::cpu, placed)};
    if (gpu_ && std::ranges::contains(holding.runs, true)) {
      opencl::Opened opened = opencl::open(model, holding, capacity, *gpu_, progress);
      processors.gpu = std::move(opened.processor);
      cpu.lent = std::move(opened.lent);
    }
    for (const placement::Place& place : placed) cpu.streamed.push_back(place.streamed);
    processors.cpu = cpu::open(model, capacity.sequences, holding.lends, std::move(cpu), progress);
    return placement::make_backend(model, placed, capacity, std::move(processors), settings_.log);
  }

  const Settings& settings_;
  std::optional<opencl::Options> gpu_;
  cpu::Options cpu_;
};

}  // namespace

Loaded load(const steps::Model& model, const Settings& settings, uint32_t least_context, const Progress& progress) {
  return load(model, settings, gpu_options(settings), least_context, progress);
}

Loaded load(const steps::Model& model, const Settings& settings, std::optional<opencl::Options> gpu,
            uint32_t least_context, const Progress& progress) {
  return Loader(settings, std::move(gpu)).load(model, least_context, progress);
}

}  // namespace clove::engine
