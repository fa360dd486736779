#include "placement/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/numbers.h"
#include "steps/cache_layout.h"
#include "steps/packed_layout.h"

namespace clove::placement {
namespace {

using steps::Step;
using Choice = std::function<bool(const Step&)>;

bool is_table(const Step& step) { return std::holds_alternative<steps::Embedding>(step.operation); }
const char* name_of(Side side) { return side == Side::gpu ? "GPU" : "CPU"; }

uint64_t cache_bytes(const steps::Attention& step, uint32_t widest_window, const steps::Capacity& capacity) {
  const steps::Pool pool = step.window != 0 ? steps::Pool::windowed : steps::Pool::whole;
  const uint32_t pages = steps::most_sequence_pages(pool, widest_window, capacity);
  return uint64_t{pages} * capacity.sequences * steps::kPagePositions * steps::position_bytes(step);
}

class Planner {
 public:
  Planner(const steps::Model& model, const Wishes& wishes, const Memory& memory, const Log& log)
      : model_(model),
        wishes_(wishes),
        memory_(memory),
        log_(log),
        layers_(model.steps.back().layer.value_or(0)),
        placement_(all_on(Side::gpu, model)) {}

  Placement plan(const std::optional<Timings>& timings) && {
    fit_device();
    const Placement fitted = placement_;
    route(fitted, timings);
    const bool on_both = std::ranges::any_of(
        placement_, [](const Place& place) { return place.uses(Side::gpu) && place.uses(Side::cpu); });
    if (timings && on_both && lacks_host_memory()) {
      log_(LogLevel::detail, "the host lacks the memory to hold steps on both sides, so the timings are set aside");
      route(fitted, {});
    }
    fit_host();
    return std::move(placement_);
  }

 private:
  void move_to_cpu(const Choice& chosen) {
    for (size_t i = 0; i < placement_.size(); ++i) {
      if (chosen(model_.steps[i])) placement_[i] = {Side::cpu, Side::cpu};
    }
  }

  void move_experts(uint32_t layers) {
    move_to_cpu([&](const Step& step) { return has_experts(step) && step.layer < layers; });
  }
  void move_layers(uint32_t layers) {
    move_to_cpu([&](const Step& step) { return step.layer.value_or(0) < layers; });
  }

  [[nodiscard]] bool fits_device() const { return bytes_on(Side::gpu, model_, placement_, memory_) <= memory_.device; }

  [[nodiscard]] bool lacks_host_memory() const {
    return bytes_on(Side::cpu, model_, placement_, memory_) +
               (memory_.shared ? bytes_on(Side::gpu, model_, placement_, memory_) : 0) >
           memory_.host;
  }

  // Tables cost the CPU nothing, since it looks rows up in the file. Experts cost it least for their size.
  void fit_device() {
    const Choice is_later_table = [&](const Step& step) { return is_table(step) && &step != model_.steps.data(); };
    if (memory_.shared) move_to_cpu(is_later_table);
    if (wishes_.cpu_expert_layers) move_experts(*wishes_.cpu_expert_layers);
    if (wishes_.gpu_layers) return move_layers(layers_ + 1 - std::min(*wishes_.gpu_layers, layers_ + 1));
    if (fits_device()) return;
    log_(LogLevel::detail, fmt::format("weights and a cache of {} tokens need {} MiB, and the GPU has {} MiB for them",
                                       memory_.capacity.context, bytes_on(Side::gpu, model_, placement_, memory_) >> 20,
                                       memory_.device >> 20));
    move_to_cpu(is_later_table);
    if (!fits_device()) move_to_cpu(is_table);
    for (uint32_t layers = 1; layers <= layers_ && !wishes_.cpu_expert_layers && !fits_device(); ++layers)
      move_experts(layers);
    for (uint32_t layers = 1; layers <= layers_ + 1 && !fits_device(); ++layers) move_layers(layers);
  }

  Side faster(const char* role, const BySide<double>& seconds) const {
    const Side side = seconds.cpu < seconds.gpu ? Side::cpu : Side::gpu;
    log_(LogLevel::detail,
         fmt::format("{} takes {:.1f} us a token on the GPU and {:.1f} us on the CPU, in the first layers", role,
                     1e6 * seconds.gpu, 1e6 * seconds.cpu));
    return side;
  }

  // The first position, at a page's start, from which attention gains more on the other side than crossing costs.
  [[nodiscard]] uint32_t flip_of(uint32_t head_size, const AttentionTimings& timings, Side base) const {
    const double gain = timings.per_position[base] - timings.per_position[other(base)];
    const double position = std::max(timings.crossing, 0.0) / gain;
    const bool flips = gain > 0 && position < kDeepestFlip;
    log_(LogLevel::detail,
         fmt::format("attention with heads of {} takes {:.1f} ns a position on the {} and {:.1f} ns on the {}, and "
                     "crossing {:.1f} us",
                     head_size, 1e9 * timings.per_position[base], name_of(base),
                     1e9 * timings.per_position[other(base)], name_of(other(base)), 1e6 * timings.crossing));
    return flips ? round_up(static_cast<uint32_t>(position), steps::kPagePositions) : kNever;
  }

  // Only the steps that the GPU can hold have a choice.
  void route(const Placement& fitted, const std::optional<Timings>& timings) {
    const Side prefill = wishes_.prefill.value_or(timings ? faster("prefill", timings->prefill) : Side::gpu);
    const Side decode = wishes_.decode.value_or(timings ? faster("decode", timings->decode) : Side::gpu);
    std::map<uint32_t, uint32_t> flips;  // by head size
    if (timings && !wishes_.attention) {
      for (const auto& [size, attention] : timings->attention) flips[size] = flip_of(size, attention, decode);
    }
    placement_ = fitted;
    for (size_t i = 0; i < placement_.size(); ++i) {
      if (fitted[i].uses(Side::cpu)) continue;
      placement_[i] = {prefill, decode};
      const auto* attention = std::get_if<steps::Attention>(&model_.steps[i].operation);
      if (attention == nullptr) continue;
      placement_[i].decode = wishes_.attention.value_or(decode);
      if (attention->window == 0 && flips.contains(attention->head_size))
        placement_[i].flips_at = flips[attention->head_size];
    }
  }

  // Experts first, since a token reads few of them.
  void fit_host() {
    for (const bool experts : {true, false}) {
      for (size_t i = 0; i < placement_.size() && lacks_host_memory(); ++i) {
        const Step& step = model_.steps[i];
        if (has_experts(step) != experts || is_table(step) || step.matrices().empty()) continue;
        placement_[i].streamed = placement_[i].uses(Side::cpu) && !(memory_.shared && placement_[i].uses(Side::gpu));
      }
    }
  }

  static constexpr double kDeepestFlip = 1 << 20;

  const steps::Model& model_;
  const Wishes& wishes_;
  const Memory& memory_;
  const Log& log_;
  uint32_t layers_;
  Placement placement_;
};

}  // namespace

uint64_t bytes_on(Side side, const steps::Model& model, const Placement& placement, const Memory& memory) {
  const uint32_t widest_window = model.widest_window();
  uint64_t bytes = 0;
  std::set<const uint8_t*> matrices;
  std::set<size_t> caches;
  for (size_t i = 0; i < placement.size(); ++i) {
    const Step& step = model.steps[i];
    if (!placement[i].uses(side)) continue;
    const auto* attention = std::get_if<steps::Attention>(&step.operation);
    if (attention != nullptr && caches.insert(attention->cache_of.value_or(i)).second)
      bytes += cache_bytes(*attention, widest_window, memory.capacity);
    if (side == Side::cpu &&
        (is_table(step) || placement[i].streamed || (memory.shared && placement[i].uses(Side::gpu))))
      continue;
    for (const steps::Matrix* matrix : step.matrices()) {
      if (matrices.insert(matrix->data.data()).second) bytes += steps::packed_bytes(*matrix);
    }
  }
  return bytes;
}

Placement plan(const steps::Model& model, const Wishes& wishes, const Memory& memory,
               const std::optional<Timings>& timings, const Log& log) {
  return Planner(model, wishes, memory, log).plan(timings);
}

}  // namespace clove::placement
