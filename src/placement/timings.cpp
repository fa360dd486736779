#include "placement/timings.h"

#include <algorithm>

#include "base/clock.h"
#include "base/numbers.h"
#include "steps/packed_layout.h"

namespace clove::placement {
namespace {

using steps::Role;

constexpr uint64_t kProbeBytes = 64 << 20;  // more than most caches hold
constexpr uint32_t kTokens = 32;
constexpr uint32_t kPromptColumns = 128;
constexpr uint32_t kDepth = 4096;

// The steps before the first layer, with tables of a few rows, and those that `takes`.
steps::Model part_of(const steps::Model& model, const std::function<bool(size_t)>& takes) {
  steps::Model part = {.widths = model.widths};
  for (size_t i = 0; i < model.steps.size(); ++i) {
    if (model.steps[i].layer && !takes(i)) continue;
    steps::Step& step = part.steps.emplace_back(model.steps[i]);
    if (auto* embedding = std::get_if<steps::Embedding>(&step.operation))
      embedding->table.rows = std::min(embedding->table.rows, kTokens);
    if (auto* attention = std::get_if<steps::Attention>(&step.operation)) attention->window = 0;
  }
  part.tail = part.steps.size();
  return part;
}

// Whole layers that have caches of their own, and one at least.
steps::Model first_layers(const steps::Model& model) {
  size_t end = 0;
  for (uint64_t bytes = 0; end + 1 < model.steps.size(); ++end) {
    const steps::Step& step = model.steps[end];
    if (!step.layer) continue;
    if (step.layer != model.steps[end - 1].layer && (bytes >= kProbeBytes || end >= model.tail)) break;
    for (const steps::Matrix* matrix : step.matrices()) bytes += steps::packed_bytes(*matrix);
  }
  return part_of(model, [&](size_t i) { return i < end; });
}

class Trial {
 public:
  Trial(const steps::Model& part, const Placement& placement, uint32_t context, const Opener& open)
      : tokens_(part.steps.front().matrices().front()->rows),
        backend_(open(part, placement, {.context = context, .micro_batch = kPromptColumns})) {
    for (uint32_t page = 0; page < divide_up(backend_->capacity().context, steps::kPagePositions); ++page)
      backend_->map_page(steps::Pool::whole, 0, page, page);
  }

  [[nodiscard]] uint32_t deepest() const { return backend_->capacity().context - 1; }

  // The best of a few rounds after one that warms up, for one token.
  double seconds(Role role, uint32_t position) {
    constexpr double kEnough = 0.1;
    std::vector<steps::Column> columns(role == Role::decode ? 1 : backend_->capacity().micro_batch);
    for (uint32_t i = 0; i < columns.size(); ++i) columns[i] = {static_cast<steps::Token>(i % tokens_), position + i};
    const auto time = [&](size_t batches) {
      Clock clock;
      for (size_t i = 0; i < batches; ++i) backend_->absorb(role, columns);
      backend_->finish();
      return clock.lap();
    };
    time(1);
    const size_t batches = role == Role::decode ? 8 : 1;
    double best = time(batches);
    for (int round = 1; round < 8 && round * best < kEnough; ++round) best = std::min(best, time(batches));
    return best / static_cast<double>(batches * columns.size());
  }

 private:
  uint32_t tokens_;
  std::unique_ptr<steps::Backend> backend_;
};

// Between the steps that come before and after it, which run on `base`.
AttentionTimings time_attention(const steps::Model& model, size_t index, Side base, const Opener& open) {
  const steps::Model part = part_of(model, [&](size_t i) { return i + 1 >= index && i <= index + 1; });
  AttentionTimings timings;
  BySide<double> shallow;
  for (const Side side : kSides) {
    Placement placement = all_on(base, part);
    placement[placement.size() - 2] = {side, side};
    Trial trial(part, placement, kDepth, open);
    shallow[side] = trial.seconds(Role::decode, 0);
    timings.per_position[side] =
        std::max(trial.seconds(Role::decode, trial.deepest()) - shallow[side], 0.0) / trial.deepest();
  }
  timings.crossing = shallow[other(base)] - shallow[base];
  return timings;
}

}  // namespace

Timings measure(const steps::Model& model, const Opener& open) {
  Timings timings;
  const steps::Model part = first_layers(model);
  for (const Side side : kSides) {
    Trial trial(part, all_on(side, part), kPromptColumns, open);
    timings.prefill[side] = trial.seconds(Role::prefill, 0);
    timings.decode[side] = trial.seconds(Role::decode, 0);
  }
  const Side base = timings.decode.cpu < timings.decode.gpu ? Side::cpu : Side::gpu;
  for (size_t index = 0; index < model.tail; ++index) {
    const auto* step = std::get_if<steps::Attention>(&model.steps[index].operation);
    if (step == nullptr || step->window != 0 || step->cache_of || timings.attention.contains(step->head_size)) continue;
    timings.attention[step->head_size] = time_attention(model, index, base, open);
  }
  return timings;
}

}  // namespace clove::placement
