#include "placement/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace clove::placement {
namespace {

// What of a role runs on one side.
std::string share_of(Side side, const steps::Model& model, const Placement& placement, Side Place::* role) {
  std::map<uint32_t, bool> whole_layers;
  for (size_t i = 0; i < placement.size(); ++i) {
    const std::optional<uint32_t> layer = model.steps[i].layer;
    if (layer) whole_layers.try_emplace(*layer, true).first->second &= placement[i].*role == side;
  }
  std::map<std::string, std::set<std::optional<uint32_t>>> layers;  // by what they have there
  for (size_t i = 0; i < placement.size(); ++i) {
    const steps::Step& step = model.steps[i];
    if (placement[i].*role != side) continue;
    const bool whole = step.layer && whole_layers[*step.layer] && step.layer != model.steps.back().layer;
    layers[whole ? "all" : has_experts(step) ? "the experts" : step.name].insert(step.layer);
  }
  std::vector<std::string> parts;
  for (const auto& [what, where] : layers) {
    const bool of_layers = where.begin()->has_value() && *where.begin() != model.steps.back().layer;
    parts.push_back(of_layers ? fmt::format("{} of {} layer{}", what, where.size(), where.size() == 1 ? "" : "s")
                              : what);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_role(const steps::Model& model, const Placement& placement, Side Place::* role,
                          const BySide<std::string>& names) {
  for (const Side side : kSides) {
    if (std::ranges::count(placement, side, role) == std::ssize(placement)) return names[side];
  }
  Side listed = Side::gpu;  // unless it has weights, and so much to list
  for (size_t i = 0; i < placement.size(); ++i) {
    if (placement[i].*role == Side::gpu && !model.steps[i].matrices().empty()) listed = Side::cpu;
  }
  return fmt::format("{} with {} on {}", names[other(listed)], share_of(listed, model, placement, role), names[listed]);
}

}  // namespace

std::vector<bool> steps_on(Side side, const Placement& placement) {
  std::vector<bool> marks;
  for (const Place& place : placement) marks.push_back(place.uses(side));
  return marks;
}

bool has_experts(const steps::Step& step) {
  const auto* projection = std::get_if<steps::Projection>(&step.operation);
  return projection != nullptr && projection->routing && projection->parts.front().weights.experts > 1;
}

std::string describe(const steps::Model& model, const Placement& placement, const BySide<std::string>& names) {
  const std::string prefill = describe_role(model, placement, &Place::prefill, names);
  const std::string decode = describe_role(model, placement, &Place::decode, names);
  std::string line = prefill == decode ? decode : fmt::format("prompts on {}; generation on {}", prefill, decode);
  std::set<std::pair<uint32_t, Side>> flips;
  for (const Place& place : placement) {
    if (place.flips_at != kNever) flips.emplace(place.flips_at, other(place.decode));
  }
  for (const auto& [position, side] : flips)
    line += fmt::format("; attention on {} from position {}", names[side], position);
  if (std::ranges::contains(placement, true, &Place::streamed)) line += "; some weights read from the file";
  return line;
}

}  // namespace clove::placement
