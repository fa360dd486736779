#include "engine/gpu_options.h"

#include <algorithm>

#include "opencl/knobs.h"
#include "opencl/tuner.h"

namespace clove::engine {
namespace {

std::optional<opencl::DeviceProfile> find_gpu(const Settings& settings) {
  if (settings.device == "cpu") return {};
  if (settings.device != "auto") return opencl::choose_device(settings.device);
  try {
    opencl::DeviceProfile best = opencl::choose_device("opencl");
    if (best.is_gpu) return best;
    settings.log(LogLevel::detail, "using the CPU, since no OpenCL device is a GPU");
  } catch (const Error& error) {
    settings.log(LogLevel::detail, fmt::format("using the CPU, since {}", error.what()));
  }
  return {};
}

// Small buffers keep batches, and so the working memory, in proportion to a small budget.
opencl::DeviceProfile within_settings(opencl::DeviceProfile profile, const Settings& settings) {
  profile = opencl::restrict_to(settings.features, profile);
  profile.memory =
      settings.device_memory != 0 ? std::min(profile.memory, settings.device_memory) : profile.memory / 16 * 15;
  if (settings.max_buffer > profile.ordinary_buffer) profile.largest_buffer = opencl::kAddressableBytes;
  profile.largest_buffer = std::min(
      {profile.largest_buffer, profile.memory / 16, settings.max_buffer != 0 ? settings.max_buffer : UINT64_MAX});
  return profile;
}

}  // namespace

std::optional<opencl::Options> gpu_options(const Settings& settings, opencl::StoreSettings store) {
  const std::optional<opencl::DeviceProfile> found = find_gpu(settings);
  if (!found) {
    if (!settings.kernel_pack.empty())
      settings.log(LogLevel::notice, fmt::format("{} is not used, since no GPU is", settings.kernel_pack.string()));
    return {};
  }
  opencl::Options options = {.profile = within_settings(*found, settings), .log = settings.log};
  store.cache_folder = settings.cache_folder;
  store.pack = settings.kernel_pack;
  store.compiles = settings.compiles;
  options.store = std::make_shared<opencl::KernelStore>(std::move(store), options.profile, settings.log);

  const opencl::Tuning defaults = opencl::default_tuning(options.profile);
  const std::string stored = opencl::stored_tuning(*options.store, settings.features, settings.log);
  options.tuning = opencl::with_changes(opencl::with_changes(defaults, stored), settings.tuning);
  const std::string changes = opencl::changes_between(defaults, *options.tuning);
  options.store->record(opencl::tuning_entry(settings.features, changes));
  if (!changes.empty()) settings.log(LogLevel::detail, "tuning: " + changes);
  return options;
}

}  // namespace clove::engine
