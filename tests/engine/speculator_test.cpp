// The choice of drafts, on a simulated device.
#include "engine/speculator.h"

#include <gmock/gmock.h>

#include <random>

#include "engine/ngram_source.h"

namespace clove::test {
namespace {

using engine::Token;
using engine::Tokens;
using testing::ElementsAre;
using Text = std::vector<Token>;

Text ngram_draft(const Text& text, size_t count) {
  engine::NgramSource source;
  return source.evidence(text) > 0 ? source.draft(text, count) : Text();
}

TEST(Ngrams, DraftWhatFollowedTheLongestMatchAndThenTheLatest) {
  EXPECT_THAT(ngram_draft({1, 2, 3, 4, 5, 9, 2, 3, 6, 1, 2, 3}, 2), ElementsAre(4, 5));
  EXPECT_THAT(ngram_draft({2, 3, 4, 9, 2, 3, 6, 1, 2, 3}, 2), ElementsAre(6, 1));
  EXPECT_THAT(ngram_draft({7, 8, 7, 8}, 5), ElementsAre(7, 8, 7, 8, 7));
  EXPECT_THAT(ngram_draft({1, 2, 3, 2}, 2), ElementsAre());
  EXPECT_THAT(ngram_draft({1}, 2), ElementsAre());
}

// Right where `is_right` says so of a position. The text is all zeros.
struct Guesser : engine::DraftSource {
  explicit Guesser(std::function<bool(size_t)> rule) : is_right(std::move(rule)) {}
  Text draft(Tokens text, size_t count) override {
    Text tokens;
    while (tokens.size() < count) tokens.push_back(is_right(text.size() + tokens.size()) ? 0 : 1);
    return tokens;
  }
  std::function<bool(size_t)> is_right;
};

struct Speculators : testing::Test {
  static constexpr size_t kTokens = 2000;

  // A lone token takes a second, and each drafted one `share` more.
  [[nodiscard]] double speed_up(std::unique_ptr<engine::DraftSource> source, double share,
                                const Text& truth = Text(kTokens)) const {
    engine::Speculator speculator([&](uint32_t columns, uint32_t) { return columns <= built; }, longest);
    speculator.add(std::move(source));
    speculator.start(std::span(truth).first(1), ignore_progress);
    double total = 0;
    for (size_t size = 1; size < kTokens;) {
      const Text draft = speculator.draft(std::span(truth).first(size), kTokens - size - 1);
      const size_t accepted = std::ranges::mismatch(draft, std::span(truth).subspan(size)).in1 - draft.begin();
      const double seconds = 1 + share * static_cast<double>(draft.size());
      speculator.note_batch(draft.size(), accepted, seconds);
      total += seconds;
      size += accepted + 1;
    }
    EXPECT_NEAR(speculator.totals().seconds_without / speculator.totals().seconds * total / kTokens, 1, 0.05);
    return kTokens / total;
  }

  [[nodiscard]] double speed_up(const std::function<bool(size_t)>& is_right, double share) const {
    return speed_up(std::make_unique<Guesser>(is_right), share);
  }

  static bool always(size_t /*position*/) { return true; }

  uint32_t built = 16;
  size_t longest = 15;
};

TEST_F(Speculators, RightDraftsGrowAsFarAsTheyMay) {
  EXPECT_GT(speed_up(always, 0.03), 10);
  built = 8;
  EXPECT_NEAR(speed_up(always, 0), 7.8, 0.2);
  longest = 2;
  EXPECT_NEAR(speed_up(always, 0), 2.95, 0.05);
}

TEST_F(Speculators, WrongOrDearDraftsAreGivenUp) {
  for (const double share : {0.03, 0.2, 1.0}) EXPECT_GT(speed_up([](size_t) { return false; }, share), 0.98) << share;
  EXPECT_GT(speed_up(always, 1.2), 0.98);
}

TEST_F(Speculators, ASourceThatWasGivenUpComesBack) {
  EXPECT_GT(speed_up([](size_t position) { return position > kTokens / 4; }, 0.1), 2);
}

// At best, three drafted tokens give 2.53 for 1.6 seconds.
TEST_F(Speculators, TheLengthSuitsTheAcceptanceAndTheCost) {
  std::mt19937 random;
  EXPECT_GT(speed_up([&](size_t) { return random() % 10 < 7; }, 0.2), 0.93 * 2.53 / 1.6);
}

TEST_F(Speculators, NgramsGainOnACopyAndCostLittleOnNoise) {
  std::mt19937 random;
  Text text(kTokens);
  for (Token& token : text) token = static_cast<Token>(random() % 20);
  EXPECT_GT(speed_up(std::make_unique<engine::NgramSource>(), 0.2, text), 0.99);
  for (size_t i = 200; i < kTokens; ++i) text[i] = i % 50 == 0 ? 20 + static_cast<Token>(i) : text[i - 200];
  EXPECT_GT(speed_up(std::make_unique<engine::NgramSource>(), 0.2, text), 2.3);
}

}  // namespace
}  // namespace clove::test
