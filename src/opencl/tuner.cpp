#include "opencl/tuner.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "opencl/knobs.h"
#include "opencl/plans.h"
#include "steps/page_tables.h"

namespace clove::opencl {
namespace {

using steps::Role;

constexpr double kLeastGain = 1.02;  // below it, timings differ by chance
constexpr uint32_t kDepth = 8192;

// Whole layers: enough to overflow a cache, and to hold each kind of attention.
size_t timed_steps(const steps::Model& model) {
  constexpr uint64_t kEnoughBytes = 256 << 20;
  constexpr uint32_t kMostLayers = 8;
  uint64_t bytes = 0;
  bool sees_all = false;
  size_t end = 1;
  for (; end + 1 < model.steps.size(); ++end) {
    const steps::Step& step = model.steps[end];
    if (!step.layer) continue;
    if (step.layer != model.steps[end - 1].layer && ((bytes >= kEnoughBytes && sees_all) || *step.layer == kMostLayers))
      break;
    for (const steps::Matrix* matrix : step.matrices()) bytes += steps::packed_bytes(*matrix) / matrix->experts;
    const auto* attention = std::get_if<steps::Attention>(&step.operation);
    sees_all |= attention != nullptr && attention->window == 0;
  }
  return std::min(end, model.tail);
}

std::vector<bool> first_of(size_t count, size_t all) {
  std::vector<bool> marks(count, true);
  marks.resize(all);
  return marks;
}

// The model's first layers on the device, under any tuning.
class Bench {
 public:
  Bench(const steps::Model& model, const steps::Capacity& capacity, const Options& options)
      : options_(options),
        range_{0, timed_steps(model)},
        device_(options.profile, false),
        programs_(device_, *options.store, options.log),
        resident_(device_, model, first_of(range_.end, model.steps.size()), capacity, capacity),
        depth_(std::min(kDepth, capacity.context - 1)) {
    resident_.workspace.reserve_for(capacity);
    resident_.weights.upload({}, ignore_progress);
    for (const steps::Pool pool : {steps::Pool::whole, steps::Pool::windowed}) {
      const uint32_t pages = steps::most_sequence_pages(pool, model.widest_window(), capacity);
      for (uint32_t index = 0; index <= depth_ / steps::kPagePositions; ++index)
        resident_.cache.pool(pool).map_page(0, index, index % pages);
    }
  }

  // Two tunings with the same one run alike.
  std::string outline(const Tuning& tuning, Workload workload) {
    const Variants variants(resident_.model, device_.profile(), tuning, options_.store->supply());
    const PlanKey key = key_of(workload);
    Lowering lowering(resident_, variants, key.role, key.columns, resident_.capacity.context);
    lowering.add_steps(range_.first, range_.end);
    std::string all = std::to_string(key.role == Role::decode ? variants.first().tuning.replays : 0);
    for (const Launch& launch : lowering.take()) {
      const ProgramSpec& spec = launch.program;
      all += fmt::format("{} {} {} {}", spec.group_size, spec.registers, spec.capabilities.width, spec.definitions);
    }
    return digest(all);
  }

  // A timer of one batch. It is an Error if a program is wrong.
  std::function<double()> prepare(const Tuning& tuning, Workload workload) {
    const auto plans = std::make_shared<Plans>(resident_, programs_, tuning, options_);
    Plan& plan = plans->get(key_of(workload), ignore_progress);
    const auto run = [this, plans, &plan, workload](bool replays, uint32_t batches) {
      const BatchShape shape = resident_.workspace.send(batch_of(workload));
      const Tuning& own = plans->tuning();
      const uint32_t flush = workload == Workload::prefill ? own.prefill_flush : own.decode_flush;
      Clock clock;
      for (uint32_t i = 0; i < batches; ++i)
        replays ? plan.replay(device_, shape, flush) : plan.enqueue(device_, shape, flush, nullptr);
      device_.finish();
      return clock.lap() / batches;
    };
    const bool replays = workload != Workload::prefill && plans->tuning().replays != 0;
    run(false, 1);
    if (replays) require_same_result([&] { run(true, 1); });
    constexpr double kRoundSeconds = 0.01;
    const auto batches = static_cast<uint32_t>(std::clamp(kRoundSeconds / run(replays, 1), 1.0, 64.0));
    return [=] { return run(replays, batches); };
  }

 private:
  [[nodiscard]] std::vector<steps::Column> batch_of(Workload workload) const {
    if (workload != Workload::prefill) return {{0, workload == Workload::decode ? std::min(100U, depth_) : depth_}};
    std::vector<steps::Column> batch = columns_from(0, std::min(resident_.capacity.micro_batch, 512U));
    const uint32_t tokens = resident_.model.steps.front().matrices().front()->rows;
    for (steps::Column& column : batch) column.token = static_cast<steps::Token>(column.position * 7 % tokens);
    return batch;
  }

  [[nodiscard]] PlanKey key_of(Workload workload) const {
    return {range_, workload == Workload::prefill ? Role::prefill : Role::decode,
            static_cast<uint32_t>(batch_of(workload).size())};
  }

  // The self-check does not go through command buffers, so they are compared with the launches that it has passed.
  void require_same_result(const std::function<void()>& replay) {
    const steps::Value value = resident_.model.steps[range_.end - 1].output();
    const Region& result = resident_.workspace.values[value].plain;
    std::vector<uint8_t> launched(column_bytes(resident_.model.widths[value]));
    std::vector<uint8_t> replayed(launched.size());
    result.read(0, launched.data(), launched.size());
    result.write(0, replayed.data(), replayed.size());
    replay();
    result.read(0, replayed.data(), replayed.size());
    if (replayed != launched) fail("command buffers give other results than launches");
  }

  const Options& options_;
  steps::StepRange range_;
  Device device_;
  Programs programs_;
  Resident resident_;
  uint32_t depth_;
};

// They take turns, so that a change of clock speed meets both.
double speed_up(const std::function<double()>& old_timer, const std::function<double()>& new_timer) {
  constexpr int kRounds = 5;
  double old_best = INFINITY;
  double new_best = INFINITY;
  for (int round = 0; round < kRounds && !(round > 1 && new_best > 1.5 * old_best); ++round) {
    old_best = std::min(old_best, old_timer());
    new_best = std::min(new_best, new_timer());
  }
  return old_best / new_best;
}

const char* name_of(Workload workload) {
  return workload == Workload::prefill  ? "prompts"
         : workload == Workload::decode ? "generation"
                                        : "generation at depth";
}

class Search {
 public:
  Search(Bench& bench, const Tuning& start, double seconds, std::function<void(const TuningTrial&)> tell)
      : bench_(bench), best_(start), seconds_left_(seconds), tell_(std::move(tell)) {}

  // Knobs depend on each other, so it goes over them until none moves.
  Tuning run() {
    for (bool moved = true; std::exchange(moved, false);) {
      for (size_t i = 0; i < knobs().size(); ++i) {
        if (knobs()[i].workload == Workload::none) continue;
        for (size_t count = 1; count <= (knobs()[i].leads_next ? 2 : 1); ++count)
          moved |= climb(knobs().subspan(i, count), 1) || climb(knobs().subspan(i, count), -1);
      }
    }
    return best_;
  }

 private:
  // Goes one way along the knobs' values while that loses nothing, since a gain may lie past a level stretch.
  bool climb(std::span<const Knob> moving, int direction) {
    bool moved = false;
    for (Tuning candidate = best_; (seconds_left_ -= clock_.lap()) > 0;) {
      for (const Knob& knob : moving) {
        const auto next = std::ranges::lower_bound(knob.values, knob.of(candidate)) - knob.values.begin() + direction;
        if (next < 0 || next >= std::ssize(knob.values)) return moved;
        knob.field(candidate) = knob.values[next];
      }
      const double gain = attempt(candidate, moving.front().workload);
      if (gain < 1 / kLeastGain) break;
      moved |= gain >= kLeastGain;
    }
    return moved;
  }

  double attempt(const Tuning& candidate, Workload workload) {
    TuningTrial trial = {changes_between(best_, candidate), name_of(workload)};
    try {
      if (runs_alike(candidate, workload)) return 1;
      const auto [known, is_new] =
          gains_.try_emplace(bench_.outline(best_, workload) + bench_.outline(candidate, workload) + trial.workload);
      if (!is_new) return std::min(known->second, 1.0);
      trial.speed_up = gain_of(candidate, workload);
      // A knob may reach further than its own workload, and must then gain more there than it loses elsewhere.
      for (const Workload other : {Workload::decode, Workload::deep_decode, Workload::prefill}) {
        if (other != workload && trial.speed_up >= kLeastGain && !runs_alike(candidate, other))
          trial.speed_up *= std::min(gain_of(candidate, other) * kLeastGain, 1.0);
      }
      known->second = trial.speed_up;
    } catch (const Error& error) {
      trial.fault = error.what();
    }
    trial.taken = trial.speed_up >= kLeastGain;
    if (trial.taken) best_ = candidate;
    tell_(trial);
    return trial.speed_up;
  }

  bool runs_alike(const Tuning& candidate, Workload workload) {
    return bench_.outline(candidate, workload) == bench_.outline(best_, workload);
  }

  // Anything right is better than a tuning that is wrong.
  double gain_of(const Tuning& candidate, Workload workload) {
    const std::function<double()> new_timer = bench_.prepare(candidate, workload);
    try {
      return speed_up(bench_.prepare(best_, workload), new_timer);
    } catch (const steps::Unbuildable&) {
      return INFINITY;
    }
  }

  Bench& bench_;
  Tuning best_;
  double seconds_left_;
  Clock clock_;
  std::function<void(const TuningTrial&)> tell_;
  std::map<std::string, double> gains_;  // of the pairs that have been timed
};

}  // namespace

Tuning tune(const steps::Model& model, const steps::Capacity& capacity, Options options, double seconds,
            const std::function<void(const TuningTrial&)>& tell) {
  Clock clock;
  options.falls_back = false;
  Bench bench(model, capacity, options);
  return Search(bench, options.tuning.value_or(default_tuning(options.profile)), seconds - clock.lap(), tell).run();
}

Entry tuning_entry(Features features, const std::string& changes) {
  return {.kind = kTuning,
          .key = std::to_string(static_cast<int>(features)),
          .about = changes.empty() ? "the defaults" : changes,
          .content = changes};
}

std::string stored_tuning(const KernelStore& store, Features features, const Log& log) {
  const std::string key = tuning_entry(features, "").key;
  KernelStore::Found found = store.supplied(kTuning, key);
  if (!found.entry) found = store.cached(kTuning, key);
  try {
    if (!found.why_not.empty()) fail("{}", found.why_not);
    std::string changes = found.entry.value_or(Entry()).content;
    with_changes({}, changes);
    return changes;
  } catch (const Error& error) {
    log(LogLevel::notice,
        fmt::format("using the default tuning until `clove tune` is run again, since {}", error.what()));
    return "";
  }
}

}  // namespace clove::opencl
