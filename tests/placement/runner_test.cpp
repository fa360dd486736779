// A second CPU stands in for the GPU. Both sides then give the same bits, so no placement may change any.
#include "placement/runner.h"

#include <gmock/gmock.h>

#include "cpu/processor.h"
#include "models/families.h"
#include "placement/timings.h"
#include "support/tiny_model.h"

namespace clove::test {
namespace {

using placement::Placement;
using placement::Side;
using steps::Column;
using steps::Role;

constexpr steps::Capacity kCapacity = {.sequences = 2, .context = 320, .micro_batch = 100};

std::unique_ptr<steps::Backend> open_both(const steps::Model& model, const Placement& placed,
                                          const steps::Capacity& capacity) {
  placement::Processors processors;
  for (const Side side : placement::kSides)
    processors[side] =
        cpu::open(model, capacity.sequences, placement::steps_on(side, placed), {.threads = 2}, ignore_progress);
  return placement::make_backend(model, placed, capacity, std::move(processors), ignore_log);
}

std::vector<Column> stretch(uint32_t first, uint32_t count, uint32_t sequence = 0) {
  std::vector<Column> columns;
  for (uint32_t i = first; i < first + count; ++i)
    columns.push_back({static_cast<steps::Token>((i * i + count) % TinyModel::kVocabulary), i, sequence});
  return columns;
}

// The logits and picks of prompts, replies and drafts, with a step back, over two sequences and reused pages.
std::vector<float> transcript(const steps::Model& model, const Placement& placed) {
  const std::unique_ptr<steps::Backend> backend = open_both(model, placed, kCapacity);
  for (uint32_t page = 0; page < 10; ++page) {
    backend->map_page(steps::Pool::whole, page % 2, page / 2, page);
    backend->map_page(steps::Pool::windowed, page % 2, page / 2, page % 6);
  }
  std::vector<float> all;
  const auto read = [&](std::span<const float> row) { all.append_range(row); };
  const auto take = [&] { std::ranges::copy(backend->take_picks(), std::back_inserter(all)); };
  backend->set_sampling(0, {.repeat_penalty = 1.5F, .top_k = 0, .top_p = 1, .min_p = 0, .temperature = 3});
  backend->read_logits(Role::prefill, stretch(0, 100), 40, read);
  backend->pick(Role::prefill, stretch(100, 20));
  for (int i = 0; i < 20; ++i) {
    const bool queued = backend->pick_again();
    take();
    if (!queued) backend->pick_each({{Column{static_cast<steps::Token>(all.back()), static_cast<uint32_t>(120 + i)}}});
  }
  backend->finish();
  backend->absorb(Role::prefill, stretch(0, 70, 1));
  std::vector<Column> mixed = stretch(125, 7);
  std::ranges::copy(stretch(70, 3, 1), std::back_inserter(mixed));
  backend->pick_each(mixed);
  take();
  backend->read_logits(Role::decode, mixed, 1, read);
  backend->absorb(Role::prefill, stretch(132, 90));
  backend->read_logits(Role::decode, stretch(222, 16), 0, read);
  return all;
}

struct Runner : testing::Test {
  steps::Model gemma(bool shares_a_cache) {
    TinyModel& tiny = tinies.emplace_back("gemma4");
    tiny.add_gemma4_parts(8);
    tiny.add_experts();
    if (shares_a_cache) {
      tiny.set("attention.sliding_window_pattern", false);
      tiny.set("attention.shared_kv_layers", 1U);
    }
    return models::build_model(tiny.open());
  }

  std::deque<TinyModel> tinies;
};

TEST_F(Runner, NoPlacementChangesABit) {
  std::mt19937 random(1);
  const auto any_side = [&] { return random() % 2 == 0 ? Side::gpu : Side::cpu; };
  for (const bool shares_a_cache : {false, true}) {
    const steps::Model model = gemma(shares_a_cache);
    const std::vector<float> expected = transcript(model, placement::all_on(Side::cpu, model));
    ASSERT_GT(std::set(expected.begin(), expected.end()).size(), expected.size() / 2);
    for (int round = 0; round < 20; ++round) {
      Placement placed;
      for (const steps::Step& step : model.steps) {
        placed.push_back({any_side(), any_side()});
        if (std::holds_alternative<steps::Attention>(step.operation) && round % 2 == 0) placed.back().flips_at = 128;
      }
      ASSERT_EQ(transcript(model, placed), expected) << round;
    }
  }
}

TEST_F(Runner, TimingsCoverBothRolesAndEachHeadSizeWithoutAWindow) {
  const placement::Timings timings = placement::measure(gemma(false), open_both);
  for (const Side side : placement::kSides) {
    EXPECT_GT(timings.prefill[side], 0);
    EXPECT_GT(timings.decode[side], 0);
  }
  EXPECT_THAT(timings.attention, testing::ElementsAre(testing::Key(32)));
}

}  // namespace
}  // namespace clove::test
