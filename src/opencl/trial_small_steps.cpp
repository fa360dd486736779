// The trials of steps whose references are quick enough to be run whole.
#include <algorithm>

#include "opencl/pick_queue.h"
#include "opencl/trial.h"

namespace clove::opencl {
namespace {

using Vector = Trial::Vector;

// `inputs` has the model's values for each distinct column.
Verdict judge_whole(Trial& trial, const steps::Step& step, std::span<const steps::Column> batch,
                    std::vector<std::vector<Vector>> inputs) {
  std::vector<Sample> samples;
  steps::reference::Cache unused;
  for (uint32_t input = 0; input < inputs.size(); ++input) {
    steps::reference::run(step, batch[input], inputs[input], unused);
    const Vector& result = inputs[input][step.output()];
    for (uint32_t column = input; column < batch.size(); column += inputs.size()) {
      for (uint32_t i = 0; i < result.size(); ++i) samples.push_back({column, i, result[i]});
    }
  }
  return compare(trial.read_output(), samples, kExactTolerance);
}

// Each favourite is a little less likely than the one before it.
Vector logits_with_favourites(uint32_t vocabulary, std::span<const steps::Token> favourites, Noise& noise) {
  Vector logits = noise.vector(vocabulary);
  double logit = 12;
  for (const steps::Token token : favourites) logits[token] = logit -= 0.125;
  return logits;
}

}  // namespace

Verdict try_step(const Subject& subject, const steps::Embedding& step) {
  const steps::Model& model = subject.resident.model;
  Trial trial(subject, model);
  Noise noise;
  Plan plan = trial.plan_of(subject.step);
  const uint32_t distinct = std::min(trial.columns(), kDistinctInputs);
  std::vector<steps::Column> batch = columns_from(0, trial.columns());
  Verdict verdict;
  // One program serves each place in a strip, so a narrow plan takes several batches.
  for (uint32_t done = 0; done < kDistinctInputs && verdict.fault.empty(); done += distinct) {
    for (uint32_t i = 0; i < batch.size(); ++i) {
      const uint32_t token = done + i == 0 ? step.table.rows - 1 : noise.below(step.table.rows);
      batch[i].token = i < distinct ? static_cast<steps::Token>(token) : batch[i - distinct].token;
    }
    trial.spoil_output();
    trial.run(plan, batch);
    verdict =
        judge_whole(trial, model.steps[subject.step], batch, {distinct, std::vector<Vector>(model.widths.size())});
    std::vector<steps::Token> history(batch.size());
    trial.twin().workspace.history.read(0, history.data(), history.size() * sizeof(steps::Token));
    if (!std::ranges::equal(history, batch, {}, {}, &steps::Column::token)) verdict.fault = "do not note the tokens";
  }
  model.release(step.table.data);
  return verdict;
}

Verdict try_step(const Subject& subject, const steps::Residual& step) {
  const steps::Model& model = subject.resident.model;
  Trial trial(subject, model);
  Noise noise;
  Plan plan = trial.plan_of(subject.step);
  trial.spoil_output();
  std::vector inputs(std::min(trial.columns(), kDistinctInputs), std::vector<Vector>(model.widths.size()));
  for (const steps::Value value : {step.terms.front().value, step.terms.back().value, step.output}) {
    const std::vector<Vector> drawn = noise.vectors(inputs.size(), model.widths[value]);
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i][value] = drawn[i];
    trial.write_plain(value, drawn, trial.columns());
  }
  const std::vector<steps::Column> batch = columns_from(0, trial.columns());
  trial.run(plan, batch);
  return judge_whole(trial, model.steps[subject.step], batch, std::move(inputs));
}

// Each pick must be one that the reference allows, and draws must differ. The history is all token 0.
Verdict try_sampling(const Subject& subject) {
  constexpr uint32_t kDraws = 16;
  const steps::Model& model = subject.resident.model;
  const uint32_t vocabulary = model.vocabulary();
  Trial trial(subject, model);
  Noise noise;
  trial.lowering().add_sampling();
  Plan plan = trial.take_plan();
  const auto token_at = [&](uint32_t fifths) {
    return static_cast<steps::Token>(uint64_t{vocabulary - 1} * fifths / 5);
  };
  const Vector logits =
      logits_with_favourites(vocabulary, {{token_at(2), 0, token_at(5), token_at(1), token_at(3), token_at(4)}}, noise);
  const Workspace& space = trial.twin().workspace;

  for (const float temperature : {0.0F, 0.8F}) {
    steps::Sampling sampling = {.banned = {token_at(2)}, .repeat_penalty = 2, .top_k = 3, .temperature = temperature};
    const Vector chances = steps::reference::chances(sampling, logits, {{0}});
    std::set<steps::Token> picked;
    for (; sampling.seed < (temperature > 0 ? kDraws : 1); sampling.seed += trial.columns()) {
      write_sampling(space, 0, sampling, vocabulary);
      trial.write_plain(model.steps.back().output(), {&logits, 1}, trial.columns());
      trial.run(plan, columns_from(0, trial.columns()), temperature > 0);
      std::array<steps::Token, PickQueue::kWords> words{};
      space.picks.read(0, words.data(), sizeof words);
      picked.insert(words.begin() + 1, words.begin() + 1 + trial.columns());
    }
    const auto is_allowed = [&](steps::Token token) {
      return static_cast<uint32_t>(token) < vocabulary && chances[token] > 0;
    };
    if (!std::ranges::all_of(picked, is_allowed)) return {"pick a token that has no chance"};
    if (picked.size() == 1 && chances[*picked.begin()] < 0.5) return {"always draw the same token"};
  }
  return {};
}

}  // namespace clove::opencl
