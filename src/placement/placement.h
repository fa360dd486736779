// Which side runs each step. It depends on role and position alone, so the same settings give the same bits.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::placement {

enum class Side { gpu, cpu };

inline Side other(Side side) { return side == Side::gpu ? Side::cpu : Side::gpu; }

template <typename T>
struct BySide {
  T gpu{};
  T cpu{};

  T& operator[](Side side) { return side == Side::gpu ? gpu : cpu; }
  const T& operator[](Side side) const { return side == Side::gpu ? gpu : cpu; }
};

inline constexpr std::array kSides = {Side::gpu, Side::cpu};
inline constexpr uint32_t kNever = UINT32_MAX;

struct Place {
  Side prefill = Side::gpu;
  Side decode = Side::gpu;
  uint32_t flips_at = kNever;  // from this position on, it decodes on the other side
  bool streamed = false;       // the CPU reads its weights from the file each time

  [[nodiscard]] Side side(steps::Role role, uint32_t position) const {
    return role == steps::Role::prefill ? prefill : position >= flips_at ? other(decode) : decode;
  }
  [[nodiscard]] bool uses(Side wanted) const { return prefill == wanted || decode == wanted || flips_at != kNever; }
};

// For each of a model's steps.
using Placement = std::vector<Place>;

inline Placement all_on(Side side, const steps::Model& model) { return Placement(model.steps.size(), {side, side}); }

// For each step, whether it ever runs on that side.
std::vector<bool> steps_on(Side side, const Placement& placement);

bool has_experts(const steps::Step& step);

// In one line.
std::string describe(const steps::Model& model, const Placement& placement, const BySide<std::string>& names);

}  // namespace clove::placement
