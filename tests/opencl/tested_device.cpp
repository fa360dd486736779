#include "tested_device.h"

#include "opencl/capacity.h"
#include "opencl/knobs.h"
#include "placement/runner.h"

namespace clove::test {

bool has_matrix_stand_ins() { return setting("CLOVE_TEST_STAND_IN", "") == "matrix"; }

opencl::Options test_options() {
  using opencl::Features;
  const std::map<std::string, Features> levels = {
      {"native", Features::native}, {"portable", Features::portable}, {"baseline", Features::baseline}};
  opencl::Options options = {.checks = setting("CLOVE_TEST_SELF_CHECK", "") == "1" || full_tests(),
                             .falls_back = false};
  options.profile = opencl::restrict_to(levels.at(setting("CLOVE_TEST_FEATURES", "native")),
                                        opencl::choose_device(setting("CLOVE_TEST_DEVICE", "opencl")));
  if (setting("CLOVE_TEST_TUNING", "") == "gpu") {
    options.profile.is_gpu = true;
    options.profile.shares_host_memory = false;
  }
  if (setting("CLOVE_TEST_VERBOSE", "") == "1")
    options.log = [](LogLevel, std::string_view line) { fmt::print("{}\n", line); };
  options.profile.capabilities.matrix_units |= has_matrix_stand_ins();
  options.tuning = opencl::default_tuning(options.profile);
  options.tuning = opencl::with_changes(*options.tuning, setting("CLOVE_TEST_CHANGES", ""));
  if (const std::string width = setting("CLOVE_TEST_WIDTH", ""); !width.empty()) {
    options.profile.capabilities.width_control = opencl::WidthControl::intel;
    options.profile.capabilities.width = std::stoul(width);
  }
  if (has_matrix_stand_ins()) {
    options.tuning->matmul = options.tuning->paired_matmul = {
        .group = 128, .group_columns = 32, .thread_columns = 4, .stages = 3};  // quick to compile
  }
  return options;
}

Opener opener(const opencl::Options& options, const steps::Capacity& capacity) {
  return [=](const steps::Model& model) {
    const steps::Capacity settled =
        opencl::settle(model, capacity, options.profile, opencl::default_tuning(options.profile));
    const opencl::Holding holding = {std::vector(model.steps.size(), true), std::vector(model.steps.size(), false)};
    return placement::make_backend(model, placement::all_on(placement::Side::gpu, model), settled,
                                   {opencl::open(model, holding, settled, options, ignore_progress).processor},
                                   options.log);
  };
}

Opener opener(const RigOptions& limits) {
  opencl::Options options = test_options();
  if (limits.largest_buffer != 0) options.profile.largest_buffer = limits.largest_buffer;
  if (limits.largest_group != 0)
    options.profile.largest_group = std::min(options.profile.largest_group, limits.largest_group);
  if (limits.compute_units != 0) options.profile.compute_units = limits.compute_units;
  if (limits.unsplit_values != 0) options.tuning.value().attention.unsplit_values = limits.unsplit_values;
  return opener(options, limits.capacity);
}

Rounding rounding() {
  const bool on_matrix_units = test_options().profile.capabilities.matrix_units;
  return {on_matrix_units, !on_matrix_units};
}

}  // namespace clove::test
