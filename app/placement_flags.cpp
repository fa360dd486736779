#include "placement_flags.h"

#include <fmt/core.h>

#include <charconv>
#include <limits>
#include <map>
#include <sstream>

#include "base/printable.h"

namespace clove::app {
namespace {

using placement::Side;
using placement::Wishes;

// Returns whether it holds "auto".
bool parse_route(const std::string& text, Wishes& wishes) {
  const std::map<std::string, std::optional<Side>*> parts = {
      {"prefill", &wishes.prefill}, {"decode", &wishes.decode}, {"attention", &wishes.attention}};
  bool measures = false;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, ',');) {
    const auto part = parts.find(item.substr(0, item.find('=')));
    if (item == "auto") {
      measures = true;
    } else if (part != parts.end() && (item == part->first + "=gpu" || item == part->first + "=cpu")) {
      *part->second = item.ends_with("gpu") ? Side::gpu : Side::cpu;
    } else {
      throw UsageError(fmt::format(
          "--route '{}' is not a route: write auto, or some of prefill=gpu,decode=cpu,attention=cpu", printable(item)));
    }
  }
  return measures;
}

}  // namespace

// As in llama.cpp, -1 is auto and -2 is all.
std::optional<uint32_t> parse_layers(std::string_view flag, const std::string& text) {
  int number = text == "auto" ? -1 : -2;
  if (text != "auto" && text != "all") {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || *end != 0)
      throw UsageError(fmt::format("{} '{}' is not a number of layers: give one, auto or all", flag, printable(text)));
  }
  return number == -1 ? std::nullopt : std::optional(number < 0 ? UINT32_MAX : number);
}

uint64_t parse_size(std::string_view flag, const std::string& text) {
  if (text.empty()) return 0;
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view unit(end);
  const size_t power = unit.size() == 1 ? std::string_view("KMGkmg").find(unit) : std::string_view::npos;
  if (error != std::errc() || number == 0 || (!unit.empty() && power == std::string_view::npos)) {
    throw UsageError(fmt::format("{} '{}' is not a size: write it as 512K, 256M or 1G", flag, printable(text)));
  }
  return uint64_t{number} << (unit.empty() ? 0 : 10 * (power % 3 + 1));
}

void PlacementFlags::declare(Flags& flags) {
  flags.add("-dev,--device", device, "auto, cpu, opencl, or opencl:N as `clove devices` lists it");
  flags.add("--device-memory", device_memory,
            "Most memory to take on the GPU, such as 6G; the rest of the model runs on the CPU");
  flags.add("--route", route, "auto to time both sides, or some of prefill=gpu,decode=cpu,attention=cpu");
  flags.toggle("-cmoe,--cpu-moe", cpu_experts, "Run all experts on the CPU");
}

void PlacementFlags::declare_layers(Flags& flags) {
  flags.add("-ngl,--gpu-layers,--n-gpu-layers", gpu_layers,
            "Layers on the GPU, counted from the head; auto for as many as fit");
  flags.add("-ncmoe,--n-cpu-moe", cpu_expert_layers, "Layers whose experts run on the CPU, counted from the first");
}

// A device that is named does all that it can, unless the route says otherwise.
void PlacementFlags::apply(engine::Settings& settings) const {
  require_range("--n-cpu-moe", cpu_expert_layers, 0, std::numeric_limits<int>::max());
  settings.device = device == "none" ? "cpu" : device;
  settings.device_memory = parse_size("--device-memory", device_memory);
  if (parse_route(route, settings.wishes)) settings.measures_routes = engine::Measuring::always;
  if (device == "auto" && route.empty()) settings.measures_routes = engine::Measuring::unless_obvious;
  settings.wishes.gpu_layers = parse_layers("-ngl", gpu_layers);
  if (cpu_experts || cpu_expert_layers > 0)
    settings.wishes.cpu_expert_layers = cpu_experts ? UINT32_MAX : cpu_expert_layers;
}

}  // namespace clove::app
