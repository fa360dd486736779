#include "engine/kernel_jobs.h"

#include "opencl/capacity.h"
#include "opencl/knobs.h"

namespace clove::engine {
namespace {

Settings on_opencl(Settings settings) {
  if (settings.device == "cpu") fail("the CPU has no kernels to build, check or tune: drop --device cpu");
  if (settings.device == "auto" && !opencl::choose_device("opencl").is_gpu) {
    settings.device = "opencl";
    settings.measures_routes = Measuring::never;
  }
  return settings;
}

}  // namespace

opencl::DeviceProfile device_for_kernels(const Settings& settings) {
  const std::string device = on_opencl(settings).device;
  return opencl::restrict_to(settings.features, opencl::choose_device(device == "auto" ? "opencl" : device));
}

std::vector<opencl::Entry> build_pack(const steps::Model& model, const Settings& settings, const Progress& progress) {
  const Settings own = on_opencl(settings);
  const std::optional<opencl::Options> options = gpu_options(own, {.records = true});
  load(model, own, options, 0, progress).backend->prepare_all(progress);
  return options.value().store->recorded();
}

std::string check_kernels(const steps::Model& model, const Settings& settings, bool every_batch,
                          const std::function<void(const opencl::Finding&)>& report, const Progress& progress) {
  Settings own = on_opencl(settings);
  if (own.measures_routes == Measuring::unless_obvious) own.measures_routes = Measuring::never;
  std::optional<opencl::Options> options = gpu_options(own, {.retries = true});
  options.value().report = report;
  const std::unique_ptr<steps::Backend> backend = load(model, own, options, 0, progress).backend;
  if (every_batch) {
    backend->prepare_all(progress);
  } else {
    backend->prepare(steps::Role::decode, 4, 0, progress);
    backend->prepare(steps::Role::decode, 1, 0, progress);
    backend->prepare(steps::Role::prefill, backend->capacity().micro_batch, 0, progress);
  }
  return backend->device_name();
}

std::string tune(const steps::Model& model, const Settings& settings, double seconds,
                 const std::function<void(const opencl::TuningTrial&)>& tell) {
  const opencl::Options options = gpu_options(on_opencl(settings)).value();
  const opencl::Tuning defaults = opencl::default_tuning(options.profile);
  // A folder that cannot be written shows before the search, not after it.
  const auto keep = [&](const std::string& changes) {
    if (const std::string fault = options.store->keep(opencl::tuning_entry(settings.features, changes)); !fault.empty())
      throw Error(fault);
    return changes;
  };
  keep(opencl::stored_tuning(*options.store, settings.features, ignore_log));
  steps::Capacity capacity = settings.capacity;
  if (capacity.context == 0) capacity.context = model.trained_context;
  capacity = opencl::settle(model, capacity, options.profile, defaults);
  return keep(opencl::changes_between(defaults, opencl::tune(model, capacity, options, seconds, tell)));
}

}  // namespace clove::engine
