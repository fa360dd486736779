#include "opencl/variants.h"

#include "opencl/knobs.h"

namespace clove::opencl {
namespace {

constexpr uint32_t kPlainestGroup = 64;

Variant variant_of(std::string name, DeviceProfile profile, Tuning tuning) {
  tuning = limit_groups(tuning, profile.largest_group);
  if (profile.image_texels == 0 || profile.capabilities.matrix_units) tuning.images = 0;
  if (!profile.command_buffers) tuning.replays = 0;
  if (profile.capabilities.width == 0) tuning.wide_sub_groups = 0;
  profile.capabilities.width <<= tuning.wide_sub_groups;
  return {std::move(name), std::move(profile), tuning};
}

}  // namespace

Variants::Variants(const steps::Model& model, const DeviceProfile& profile, const Tuning& tuning, const Supply& supply)
    : model_(model), supply_(supply), ladder_{variant_of("tuned", profile, tuning)} {
  const auto add = [&](const char* name, const DeviceProfile& allowed, uint32_t largest_group = UINT32_MAX) {
    Variant next = variant_of(name, allowed, limit_groups(default_tuning(allowed), largest_group));
    const Variant& last = ladder_.back();
    if (next.profile.capabilities != last.profile.capabilities || !changes_between(last.tuning, next.tuning).empty()) {
      ladder_.push_back(std::move(next));
    } else if (last.name == "tuned") {
      ladder_.back().name = name;
    }
  };
  add("default", profile);
  add("portable", restrict_to(Features::portable, profile));
  const DeviceProfile baseline = restrict_to(Features::baseline, profile);
  DeviceProfile with_dots = baseline;
  with_dots.capabilities.dot = profile.capabilities.dot;
  if (with_dots.capabilities.dot != Dot::plain) add("dot products alone", with_dots);
  add("baseline", baseline);
  add("small groups", baseline, kPlainestGroup);
  if (supply.multiplies.empty()) return;
  ladder_.insert(ladder_.begin(), Variant(ladder_.front()));
  ladder_.front().takes_supplied = true;
  ladder_.front().name = "library";
}

Variants::Kin Variants::kin_of(size_t step, steps::Role role) const {
  if (step == model_.steps.size()) return {"sampling", role};
  const auto* projection = std::get_if<steps::Projection>(&model_.steps[step].operation);
  return {projection != nullptr && projection->routing ? "experts" : model_.steps[step].name, role};
}

const Variant& Variants::of(size_t step, steps::Role role) const {
  const auto found = moved_.find(kin_of(step, role));
  return found == moved_.end() ? first() : found->second.variant;
}

Variants::Moved& Variants::moved(size_t step, steps::Role role) {
  return moved_.try_emplace(kin_of(step, role), Moved{0, first()}).first->second;
}

bool Variants::step_down(size_t step, steps::Role role) {
  Moved& own = moved(step, role);
  if (own.rung + 1 == ladder_.size()) return false;
  own.variant = ladder_[++own.rung];
  return true;
}

bool Variants::halve_groups(size_t step, steps::Role role, uint32_t too_large) {
  Tuning& tuning = moved(step, role).variant.tuning;
  const uint32_t largest = std::min(too_large, tuning.largest_group) / 2;
  if (largest < kSmallestGroup) return false;
  tuning = limit_groups(tuning, largest);
  return true;
}

}  // namespace clove::opencl
