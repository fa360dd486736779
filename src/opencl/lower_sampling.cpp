#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "opencl/lowering.h"

namespace clove::opencl {
namespace {

// As in kernels/sampling.cl.
constexpr uint32_t kSpan = 128;
struct DeviceSampling {
  uint32_t penalty_window;
  float repeat_penalty;
  float frequency_penalty;
  float presence_penalty;
  uint32_t top_k;
  float top_p;
  float log_min_p;
  float temperature;
  uint32_t seed;
  uint32_t banned_count;
  std::array<steps::Token, steps::kMostBannedTokens> banned;
};

}  // namespace

void reserve_samplings(Workspace& workspace, uint32_t sequences) {
  workspace.samplings.reserve(sequences * sizeof(DeviceSampling));
}

void write_sampling(const Workspace& workspace, uint32_t sequence, const steps::Sampling& sampling,
                    uint32_t vocabulary) {
  if (sampling.banned.size() > steps::kMostBannedTokens) {
    fail("{} tokens are banned or suppressed by the model, and the limit is {}: ban fewer, or use another model",
         sampling.banned.size(), steps::kMostBannedTokens);
  }
  DeviceSampling settings = {sampling.penalizes() ? sampling.penalty_window : 0,
                             sampling.repeat_penalty,
                             sampling.frequency_penalty,
                             sampling.presence_penalty,
                             sampling.top_k < vocabulary ? sampling.top_k : 0,
                             std::max(sampling.top_p, 0.0F),
                             sampling.min_p > 0 ? std::log(std::min(sampling.min_p, 1.0F)) : -1e30F,
                             std::max(sampling.temperature, 0.0F),
                             sampling.seed,
                             static_cast<uint32_t>(sampling.banned.size()),
                             {}};
  std::ranges::copy(sampling.banned, settings.banned.begin());
  workspace.samplings.write(sequence * sizeof settings, &settings, sizeof settings);
}

void Lowering::add_sampling() {
  step_ = on_.model.steps.size();
  input_.reset();
  Workspace& space = on_.workspace;
  const uint32_t vocabulary = on_.model.vocabulary();
  const uint32_t spans = divide_up(vocabulary, kSpan);
  const uint32_t group = tuning().plain_group;
  space.span_tops.reserve(size_t{room_} * spans * 8);
  space.span_masses.reserve(size_t{room_} * spans * 4);
  space.span_list.reserve(size_t{room_} * spans * 4);
  space.candidates.reserve(size_t{room_} * vocabulary * 8);

  const auto launch = [&](const char* kernel, std::initializer_list<Argument> own) {
    Launch made = {kernel,
                   {kernel, group},
                   {Words{&space.columns, &space.values[on_.model.steps.back().output()].plain, vocabulary},
                    &space.samplings, &space.span_tops, &space.span_masses},
                   {}};
    made.program.define("MOST_BANNED", steps::kMostBannedTokens).define("NO_TOKEN", steps::kNoToken);
    made.arguments.insert(made.arguments.end(), own);
    push(std::move(made));
    return &launches_.back();
  };
  launch("sum_up_logits", {&space.history, on_.capacity.context})->grid =
      [groups = divide_up(8 * spans, group)](const BatchShape& shape) { return Grid{groups, shape.columns, 1}; };
  for (const bool draws : {false, true}) {
    Launch* pick = launch("pick", {&space.span_list, &space.candidates, &space.picks});
    pick->program.define("DRAWS", draws);
    pick->grid = [draws](const BatchShape& shape) { return shape.draws == draws ? Grid{shape.columns, 1, 1} : Grid{}; };
  }
}

}  // namespace clove::opencl
