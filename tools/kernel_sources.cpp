// Writes the programs that a model takes by default on GPUs that are not at hand, for their makers' offline compilers.
// It reads no weights, and needs any OpenCL device. The first line of each file is a comment with its build options.
// Usage: kernel_sources MODEL CACHE_TYPE usual|all FOLDER CHIP...
// "usual" is one column of decode, sampling and a full batch of a prompt. "all" is every width.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.h"
#include "engine/engine.h"
#include "opencl/capacity.h"
#include "opencl/plans.h"

namespace {

using namespace clove;
using namespace clove::opencl;
using steps::Role;
using steps::StepRange;

constexpr Capabilities kIntel = {
    .dot = Dot::khronos, .shuffle = Shuffle::khronos, .width_control = WidthControl::intel, .width = 8, .fp16 = true};
constexpr Capabilities kAmd = {.dot = Dot::amd, .fp16 = true};

struct Chip {
  std::string_view name;  // as its compiler has it
  std::string_view vendor;
  bool is_integrated;
  uint32_t compute_units;  // Intel's driver counts execution units, and AMD's counts pairs of units on RDNA
  uint32_t largest_group;
};

constexpr auto kChips = std::to_array<Chip>({
    {"tgllp", "Intel", true, 96, 512},   // Iris Xe
    {"dg2", "Intel", false, 512, 1024},  // Arc A770
    {"gfx1035", "AMD", true, 6, 256},    // Radeon 680M
    {"gfx1103", "AMD", true, 6, 256},    // Radeon 780M
    {"gfx906", "AMD", false, 60, 256},   // Radeon VII
    {"gfx1201", "AMD", false, 32, 256},  // Radeon RX 9070 XT
});

// Only the handles are real.
DeviceProfile pose_as(std::string_view name) {
  const auto* chip = std::ranges::find(kChips, name, &Chip::name);
  if (chip == kChips.end()) fail("there is no chip '{}'", name);
  const DeviceProfile real = choose_device("opencl");
  const bool is_intel = chip->vendor == "Intel";
  return {.platform = real.platform,
          .id = real.id,
          .name = std::string(name),
          .family = identify(name, chip->vendor, ""),
          .language = is_intel ? "CL3.0" : "CL2.0",
          .is_gpu = true,
          .shares_host_memory = chip->is_integrated,
          .compute_units = chip->compute_units,
          .memory = uint64_t{64} << 30,
          .largest_buffer = kAddressableBytes,
          .local_memory = 64 << 10,
          .largest_group = chip->largest_group,
          .capabilities = is_intel ? kIntel : kAmd};
}

std::vector<PlanKey> plans_of(const steps::Model& model, uint32_t micro_batch, bool all_widths) {
  std::vector<PlanKey> keys;
  const StepRange body = {0, model.tail};
  for (uint32_t columns = 1; columns <= (all_widths ? steps::kWidestDecode : 1); columns *= 2) {
    keys.emplace_back(StepRange{0, model.steps.size()}, Role::decode, columns);
    keys.emplace_back(body, Role::decode, columns);
    keys.emplace_back(StepRange{model.tail, model.steps.size()}, Role::decode, columns);
    keys.emplace_back(std::nullopt, Role::decode, columns);
  }
  for (uint32_t columns = micro_batch; columns > (all_widths ? steps::kWidestDecode : micro_batch / 2); columns /= 2)
    keys.emplace_back(body, Role::prefill, columns);
  return keys;
}

std::set<ProgramSpec> default_programs(const steps::Model& model, const DeviceProfile& profile, bool all_widths) {
  const Tuning tuning = default_tuning(profile);
  const steps::Capacity capacity = settle(model, {.context = model.trained_context}, profile, tuning);
  Device device(profile, false);
  Resident resident(device, model, std::vector(model.steps.size(), true), capacity, capacity);
  const Supply supply;
  const Variants variants(model, profile, tuning, supply);
  std::set<ProgramSpec> programs;
  for (const PlanKey& key : plans_of(model, capacity.micro_batch, all_widths)) {
    Lowering lowering(resident, variants, key.role, key.columns, capacity.context);
    if (key.steps) {
      lowering.add_steps(key.steps->first, key.steps->end);
    } else {
      lowering.add_sampling();
    }
    programs.merge(programs_of(lowering.take()));
  }
  return programs;
}

// Equal programs get equal names, so a folder holds each once. It prints the path.
void write_program(const ProgramSpec& spec, const DeviceProfile& profile, const std::filesystem::path& folder) {
  const std::string text = fmt::format("// {}\n{}", build_options(spec, profile), program_source(spec));
  const std::filesystem::path path = folder / fmt::format("{}-{:016x}.cl", spec.kernel, std::hash<std::string>()(text));
  if (!(std::ofstream(path) << text << std::flush)) fail("{} cannot be written", path.string());
  fmt::print("{}\n", path.string());
}

gguf::Format cache_format(std::string_view name) {
  for (const gguf::Format format : {gguf::Format::f16, gguf::Format::q8_0, gguf::Format::q4_0}) {
    if (gguf::info(format).name == name) return format;
  }
  fail("there is no cache type '{}'", name);
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string_view> arguments(words + 1, words + count);
  if (arguments.size() < 5 || (arguments[2] != "usual" && arguments[2] != "all"))
    fail("usage: kernel_sources MODEL CACHE_TYPE usual|all FOLDER CHIP...");
  const gguf::File file(arguments[0]);
  const gguf::Format format = cache_format(arguments[1]);
  const steps::Model model = engine::model_for(file, {.cache_formats = {format, format}});
  for (const std::string_view chip : std::span(arguments).subspan(4)) {
    const DeviceProfile profile = pose_as(chip);
    const std::filesystem::path folder = std::filesystem::path(arguments[3]) / chip;
    std::filesystem::create_directories(folder);
    for (const ProgramSpec& spec : default_programs(model, profile, arguments[2] == "all"))
      write_program(spec, profile, folder);
  }
} catch (const std::exception& error) {
  std::ignore = std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
