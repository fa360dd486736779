#include "placement/routes.h"

#include <algorithm>
#include <bit>

namespace clove::placement {
namespace {

bool is_routed(const steps::Step& step) {
  const auto* projection = std::get_if<steps::Projection>(&step.operation);
  return projection != nullptr && projection->routing;
}

}  // namespace

Routes::Routes(const steps::Model& model, Placement placement, const Processors& processors, Log log)
    : model_(model),
      placement_(std::move(placement)),
      processors_(processors),
      log_(std::move(log)),
      shares_cache_(model.steps.size()) {
  survey();
}

void Routes::survey() {
  flips_.clear();
  std::map<size_t, BySide<bool>> users;  // of each cache
  const auto owner = [&](size_t step) {
    const auto* attention = std::get_if<steps::Attention>(&model_.steps[step].operation);
    return attention == nullptr ? step : attention->cache_of.value_or(step);
  };
  for (size_t step = 0; step < placement_.size(); ++step) {
    if (placement_[step].flips_at != kNever) flips_.push_back(placement_[step].flips_at);
    for (const Side side : kSides) users[owner(step)][side] |= placement_[step].uses(side);
  }
  std::ranges::sort(flips_);
  for (size_t step = 0; step < placement_.size(); ++step) {
    if (users[owner(step)].gpu && users[owner(step)].cpu) shares_cache_[step] = true;
  }
}

size_t Routes::zone(uint32_t position) const { return std::ranges::upper_bound(flips_, position) - flips_.begin(); }

std::vector<uint32_t> Routes::zone_starts() const {
  std::vector<uint32_t> starts = {0};
  std::ranges::unique_copy(flips_, std::back_inserter(starts));
  return starts;
}

Routes::Key Routes::key_of(const Batch& batch, steps::StepRange range) const {
  return {batch.role,
          std::bit_ceil(batch.columns),
          batch.role == steps::Role::decode ? zone(batch.position) : 0,
          batch.samples,
          batch.opening,
          range};
}

std::vector<Leg> Routes::cut(const Batch& batch, steps::StepRange range) const {
  std::vector<Leg> legs;
  for (size_t step = range.first; step < range.end; ++step) {
    const Side side = placement_[step].side(batch.role, batch.position);
    if (legs.empty() || legs.back().side != side) legs.push_back({side, {step, step}});
    Leg& leg = legs.back();
    ++leg.steps.end;
    if (!std::ranges::contains(leg.outputs, model_.steps[step].output()))
      leg.outputs.push_back(model_.steps[step].output());
    if (std::holds_alternative<steps::Attention>(model_.steps[step].operation)) leg.attentions.push_back(step);
  }
  return legs;
}

// The GPU's penalties count only the tokens that it has embedded.
Route Routes::build(const Batch& batch, steps::StepRange range, const Progress& progress) {
  Route route = {cut(batch, range)};
  for (Leg& leg : route.legs) {
    leg.inputs = model_.values_taken_over(leg.steps.first, leg.steps.end);
    processors_[leg.side]->prepare(batch.role, batch.columns, leg.steps, batch.opening, progress);
  }
  if (gpu_can_sample_ && !placement_.front().uses(Side::cpu) && placement_.back().decode == Side::gpu)
    route.sampler = Side::gpu;
  if (batch.samples) processors_[route.sampler]->prepare_sampling(batch.columns, progress);
  return route;
}

// Its kin in the other layers would fail as it did, and a fan-in stays with its fan-out.
void Routes::move_to_cpu(size_t step) {
  routes_.clear();
  if (step == model_.steps.size()) {
    gpu_can_sample_ = false;
    return;
  }
  for (size_t i = 0; i < placement_.size(); ++i) {
    if (model_.steps[i].name != model_.steps[step].name &&
        !(is_routed(model_.steps[i]) && is_routed(model_.steps[step])))
      continue;
    placement_[i] = {Side::cpu, Side::cpu, kNever, placement_[i].streamed};
    shares_cache_[i] = true;  // it may have run on the GPU so far
  }
  survey();
}

const Route& Routes::find(const Batch& batch, steps::StepRange range, const Progress& progress) {
  for (;;) {
    const Key key = key_of(batch, range);
    if (const auto found = routes_.find(key); found != routes_.end()) return found->second;
    try {
      return routes_.emplace(key, build(batch, range, progress)).first->second;
    } catch (const steps::Unbuildable& failure) {
      if (!processors_.cpu) throw;
      log_(LogLevel::notice,
           fmt::format("{}: the CPU takes over '{}'", failure.what(),
                       failure.step < model_.steps.size() ? model_.steps[failure.step].name : "sampling"));
      move_to_cpu(failure.step);
    }
  }
}

bool Routes::prepare_aside(const Batch& batch, steps::StepRange range) {
  return routes_.contains(key_of(batch, range)) || std::ranges::all_of(cut(batch, range), [&](const Leg& leg) {
           return processors_[leg.side]->prepare_aside(batch.columns, leg.steps);
         });
}

}  // namespace clove::placement
