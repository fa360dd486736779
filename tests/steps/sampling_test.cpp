#include <cmath>

#include "rig.h"

namespace clove::test {
namespace {

using steps::Role;
using steps::Sampling;
using steps::Token;

// Token i's logits are row i of a table.
struct Picking : testing::Test {
  static constexpr uint32_t kVocabulary = 5003;
  static constexpr uint32_t kDraws = 2000;

  void load(uint32_t rows) {
    RigOptions options;
    options.capacity.context = kDraws + 16;
    logits.resize(size_t{rows} * kVocabulary);
    rig = std::make_unique<Rig>(model_reading(random.table(logits, kVocabulary)), options);
  }

  [[nodiscard]] std::vector<Token> pick_each(std::span<const steps::Column> columns) const {
    rig->backend().pick_each(columns);
    const std::span<const Token> picks = rig->backend().take_picks();
    return {picks.begin(), picks.end()};
  }

  // After token 0, at each of many positions.
  [[nodiscard]] std::vector<Token> draws(const Sampling& sampling) const {
    rig->backend().set_sampling(0, sampling);
    std::vector<Token> all;
    for (uint32_t position = 0; position < kDraws; position += 16) {
      std::vector<steps::Column> columns = consecutive(16, position);
      for (steps::Column& column : columns) column.token = 0;
      std::ranges::copy(pick_each(columns), std::back_inserter(all));
    }
    return all;
  }

  // No token outside the kept ones, and each count within five standard deviations and a rare token's luck.
  void expect_reference_chances(const Sampling& sampling) const {
    const auto chances = steps::reference::chances(sampling, {logits.begin(), logits.begin() + kVocabulary}, {});
    std::vector<double> counts(kVocabulary);
    for (const Token token : draws(sampling)) ++counts.at(token);
    for (size_t token = 0; token < kVocabulary; ++token) {
      const double mean = chances[token] * kDraws;
      ASSERT_NEAR(counts[token], mean, mean == 0 ? 0 : 5 * std::sqrt(mean) + 3) << "token " << token;
    }
  }

  RandomWeights random;
  std::vector<float> logits = random.vector(size_t{16} * kVocabulary, 0, 3);
  std::unique_ptr<Rig> rig;
};

TEST_F(Picking, DrawsFollowTheReferenceChances) {
  load(1);
  for (const Sampling& sampling : {
           Sampling{},
           Sampling{.top_k = 5, .top_p = 1, .min_p = 0, .temperature = 5},
           Sampling{.top_k = 0, .top_p = 0.5F, .min_p = 0, .temperature = 5},
           Sampling{.top_k = 0, .top_p = 1, .min_p = 0.2F, .temperature = 5},
           Sampling{.top_k = 300, .top_p = 0.6F, .min_p = 0, .temperature = 2},
           Sampling{.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 1},
           Sampling{.top_p = 0},
       }) {
    SCOPED_TRACE(fmt::format("top-k {}, top-p {}, min-p {}", sampling.top_k, sampling.top_p, sampling.min_p));
    expect_reference_chances(sampling);
  }
}

TEST_F(Picking, TheSeedAndThePositionDecideADraw) {
  load(1);
  const std::vector<Token> first = draws({.seed = 1});
  EXPECT_NE(draws({.seed = 2}), first);
  EXPECT_EQ(draws({.seed = 1}), first);
  EXPECT_EQ(pick_each(consecutive(1, 1234)).front(), first[1234]);
}

TEST_F(Picking, GreedyTakesTheFirstOfTheBestThatIsNotBanned) {
  logits[kVocabulary - 1] = logits[4000] = logits[77] = logits[76] = 50;
  load(1);
  for (const auto& [banned, best] :
       {std::pair<std::vector<Token>, Token>{{}, 76}, {{76, 77}, 4000}, {{76, 77, 4000}, 5002}}) {
    rig->backend().set_sampling(0, {.banned = banned, .temperature = 0});
    EXPECT_EQ(pick_each(consecutive(1)).front(), best);
  }
}

// Only the first 16 tokens are ever picked, so each pick can be fed back without the host.
TEST_F(Picking, PenaltiesCountTheTokensInTheirWindow) {
  for (size_t i = 0; i < logits.size(); ++i) logits[i] -= i % kVocabulary < 16 ? 0 : 1000;
  load(16);
  for (const Sampling& sampling : {
           Sampling{.penalty_window = 9, .repeat_penalty = 3, .temperature = 0},
           Sampling{.penalty_window = 1000, .frequency_penalty = 0.7F, .temperature = 0},
           Sampling{.penalty_window = 5, .presence_penalty = 4, .temperature = 0},
       }) {
    rig->backend().set_sampling(0, sampling);
    std::vector<Token> history = {0, 1, 2};
    rig->backend().pick(Role::prefill, consecutive(3));
    for (int i = 0; i < 60; ++i) {
      const bool queued = rig->backend().pick_again();
      const auto row = std::span(logits).subspan(size_t{kVocabulary} * history.back(), kVocabulary);
      const auto chances = steps::reference::chances(sampling, {row.begin(), row.end()}, history);
      history.push_back(rig->backend().take_picks().front());
      ASSERT_EQ(chances.at(history.back()), 1) << "pick " << i;
      if (!queued) rig->backend().pick_each({{steps::Column{history.back(), static_cast<uint32_t>(3 + i)}}});
    }
    rig->backend().finish();
  }
}

TEST_F(Picking, LogitsThatAreNotFiniteGiveNoToken) {
  logits[3000] = NAN;
  logits[kVocabulary + 9] = INFINITY;
  load(3);
  for (const float temperature : {0.0F, 0.8F}) {
    rig->backend().set_sampling(0, {.temperature = temperature});
    EXPECT_THAT(pick_each(consecutive(3)), testing::ElementsAre(steps::kNoToken, steps::kNoToken, testing::Ge(0)));
  }
}

}  // namespace
}  // namespace clove::test
