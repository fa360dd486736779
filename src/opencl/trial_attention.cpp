#include <algorithm>
#include <cmath>

#include "opencl/trial.h"
#include "steps/page_tables.h"

namespace clove::opencl {
namespace {

using steps::Attention;
using steps::kPagePositions;
using Vector = Trial::Vector;

constexpr uint32_t kDeepestWindow = 4096;
constexpr uint32_t kEarlyPages = 2;

// Scores of about one give every position some weight.
double query_size(const Attention& step) {
  return 1 / (step.score_scale * std::sqrt(step.head_size) * step.rope.magnitude * step.rope.magnitude);
}

Attention& with_mild_vectors(steps::Step& whole, Noise& noise) {
  auto& step = std::get<Attention>(whole.operation);
  step.sinks = noise.floats(step.sinks.size(), 1, 3);
  if (!step.norms) return step;
  step.norms->query_gains = noise.floats(step.norms->query_gains.size(), query_size(step) / 5, query_size(step));
  step.norms->key_gains = noise.floats(step.norms->key_gains.size(), 0.2, 1);
  return step;
}

class AttentionTrial {
 public:
  AttentionTrial(const Subject& subject, size_t owner)
      : subject_(subject),
        model_(subject.resident.model),
        owner_(with_mild_vectors(model_.steps[owner], noise_)),
        step_(with_mild_vectors(model_.steps[subject.step], noise_)),
        trial_(subject, model_, owner),
        store_(store_of(owner)),
        plan_(trial_.plan_of(subject.step)) {}

  // Near the start, and then past the window and where the cache is split.
  Verdict judge() {
    const uint32_t last = subject_.context - trial_.columns();
    Verdict shallow = judge_at(std::min(37U, last));
    const uint32_t depth = std::max({first_split(), std::min(step_.window, kDeepestWindow), 2 * kPagePositions}) + 59;
    if (!shallow.fault.empty() || last <= 37) return shallow;
    Verdict deep = judge_at(std::min(depth, last));
    deep.error = std::max(deep.error, shallow.error);
    return deep;
  }

 private:
  // Either role's kernel can fill the cache, so one that is built already is taken.
  Plan store_of(size_t owner) {
    const auto in_role = [&](steps::Role role) {
      Lowering lowering(trial_.twin(), subject_.variants, role, kPagePositions, subject_.context);
      lowering.add_store_alone(owner);
      return lowering.take();
    };
    const auto is_built = [&](const std::vector<Launch>& launches) {
      return subject_.programs.missing(programs_of(launches)).empty();
    };
    std::vector<Launch> own = in_role(subject_.role);
    if (!is_built(own) && is_built(in_role(steps::Role::prefill))) own = in_role(steps::Role::prefill);
    return trial_.plan_from(std::move(own));
  }

  // From here on the step's last launch runs, which merges splits if there are any.
  [[nodiscard]] uint32_t first_split() const {
    uint32_t position = 0;
    while (position < subject_.context && subject_.launches_of(subject_.step).back().grid({1, position}).front() == 0)
      position += kPagePositions;
    return position;
  }

  std::vector<Vector> inputs_of(const Attention& step, uint32_t count) {
    std::vector<Vector> inputs = noise_.vectors(count, size_t{step.input_heads()} * step.head_size);
    for (Vector& input : inputs) {
      for (double& value : std::span(input).first(size_t{step.heads} * step.head_size))
        value = static_cast<float>(value * (step.norms ? 1 : query_size(step)));
    }
    return inputs;
  }

  void store(uint32_t first, uint32_t end) {
    for (uint32_t count = 0; first < end; first += count) {
      count = std::min(kPagePositions, end - first);
      const std::vector<Vector> inputs = inputs_of(owner_, count);
      trial_.write_plain(owner_.input, inputs, count);
      trial_.run(store_, columns_from(first, count));
      for (uint32_t i = 0; i < count; ++i) steps::reference::absorb(owner_, inputs[i], first + i, cache_);
    }
  }

  // Only the early pages and the last ones are made. Those between are the early ones again.
  void fill_before(uint32_t position) {
    PagePool& pool = trial_.twin().cache.pool(steps::pool_of(step_));
    const uint32_t own = position / kPagePositions;
    const uint32_t early = std::min(own, kEarlyPages);
    for (uint32_t index = 0; index * kPagePositions < position + trial_.columns(); ++index)
      pool.map_page(0, index, index >= own ? index - own + early : index < early ? index : index % 3 / 2);
    cache_.clear();
    store(0, early * kPagePositions);
    for (uint32_t at = std::max(early * kPagePositions, step_.window_start(position)); at < own * kPagePositions; ++at)
      cache_[at] = cache_[at / kPagePositions % 3 / 2 * kPagePositions + at % kPagePositions];
    store(own * kPagePositions, position + (step_.cache_of ? trial_.columns() : 0));
  }

  std::vector<Sample> expected(const std::vector<Vector>& inputs, std::span<const steps::Column> batch) {
    std::vector<Sample> samples;
    for (uint32_t column = 0; column < batch.size(); ++column) {
      if (column != 0 && column != batch.size() / 2 && column != batch.size() - 1) {
        if (!step_.cache_of) steps::reference::absorb(step_, inputs[column], batch[column].position, cache_);
        continue;
      }
      std::vector<Vector> values(model_.widths.size());
      values[step_.input] = inputs[column];
      steps::reference::run(model_.steps[subject_.step], batch[column], values, cache_);
      for (uint32_t i = 0; i < values[step_.output].size(); ++i)
        samples.push_back({column, i, values[step_.output][i]});
    }
    return samples;
  }

  Verdict judge_batch(const std::vector<Vector>& inputs, std::span<const steps::Column> batch,
                      std::span<const Sample> samples) {
    trial_.spoil_output();
    trial_.write_plain(step_.input, inputs, trial_.columns());
    trial_.run(plan_, batch);
    return compare(trial_.read_output(), samples, kRoundedTolerance);
  }

  // The columns of a draft and those of several sequences take different launches. Backwards, they pass for the latter.
  Verdict judge_at(uint32_t position) {
    fill_before(position);
    std::vector<steps::Column> batch = columns_from(position, trial_.columns());
    std::vector<Vector> inputs = inputs_of(step_, trial_.columns());
    std::vector<Sample> samples = expected(inputs, batch);
    Verdict verdict = judge_batch(inputs, batch, samples);
    if (!verdict.fault.empty() || subject_.role == steps::Role::prefill || batch.size() == 1) return verdict;
    std::ranges::reverse(batch);
    std::ranges::reverse(inputs);
    for (Sample& sample : samples) sample.column = trial_.columns() - 1 - sample.column;
    return judge_batch(inputs, batch, samples);
  }

  const Subject& subject_;
  Noise noise_;
  steps::Model model_;
  const Attention& owner_;
  const Attention& step_;
  Trial trial_;
  Plan store_;
  Plan plan_;
  steps::reference::Cache cache_;
};

}  // namespace

Verdict try_step(const Subject& subject, const Attention& step) {
  return AttentionTrial(subject, step.cache_of.value_or(subject.step)).judge();
}

}  // namespace clove::opencl
