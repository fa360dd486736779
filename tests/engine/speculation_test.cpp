// Drafts never change a reply. The model's first layer has a window, and the replies pass its edge and a page's.
#include "devices.h"
#include "engine/draft_model_source.h"
#include "engine/ngram_source.h"

namespace clove::test {
namespace {

using engine::Sequence;
using engine::Stop;
using engine::Token;
using engine::Tokens;
using Text = std::vector<Token>;

// Drafts all that it may, with no regard for time.
struct Eager : engine::Drafter {
  explicit Eager(std::function<Text(Tokens, size_t)> guesses) : guess(std::move(guesses)) {}
  explicit Eager(engine::DraftSource& source)
      : guess([&](Tokens text, size_t most) {
          return most > 0 && source.evidence(text) > 0 ? source.draft(text, most) : Text();
        }) {}

  void start(Tokens /*text*/, const Progress& /*progress*/) override {}
  bool expects_to_draft(Tokens text) override { return text.size() % 3 != 0; }
  Text draft(Tokens text, size_t most) override { return guess(text, most); }
  void note_batch(size_t drafted, size_t right, double /*seconds*/) override {
    accepted += right;
    rejected += drafted - right;
  }

  std::function<Text(Tokens, size_t)> guess;
  size_t accepted = 0;
  size_t rejected = 0;
};

struct Speculation : OnEachDevice {
  static constexpr size_t kPrompt = 56;
  static constexpr uint32_t kContext = 600;
  static constexpr steps::Sampling kLively = {
      .repeat_penalty = 1.3F, .top_k = 0, .top_p = 1, .min_p = 0, .temperature = 3, .seed = 5};

  static std::unique_ptr<engine::Engine> load(TinyModel& tiny, uint32_t context) {
    tiny.set("attention.sliding_window", 8U);
    tiny.set_in_layers("attn_sinks", {2});
    return std::make_unique<engine::Engine>(
        tiny.open(gguf::Format::f32), settings_for(GetParam(), {.sequences = 2, .context = context, .micro_batch = 32}),
        0, ignore_progress);
  }

  // The prompt and the reply. The reader stops at its `wanted`-th token.
  Text generate(Sequence& sequence, size_t limit, engine::Drafter* drafter, size_t wanted = SIZE_MAX) {
    Text prompt(kPrompt);
    for (size_t i = 0; i < kPrompt; ++i) prompt[i] = static_cast<Token>(i * i % TinyModel::kVocabulary);
    Text text = prompt;
    const auto read = [&](Token token) {
      text.push_back(token);
      return text.size() - kPrompt < wanted;
    };
    sequence.truncate(0);
    stop = sequence.generate(prompt, limit, read, ignore_progress, drafter);
    EXPECT_THAT(sequence.tokens(), testing::ElementsAreArray(std::span(text).first(text.size() - 1)));
    return text;
  }

  // Its drafts are those of `truth`, but for the token at `wrong`.
  static Eager spoiled_at(const Text& truth, size_t wrong) {
    return Eager([&truth, wrong](Tokens text, size_t most) {
      const Tokens right = std::span(truth).subspan(text.size(), most);
      Text draft(right.begin(), right.end());
      if (wrong < most) draft[wrong] = (draft[wrong] + 1) % static_cast<Token>(TinyModel::kVocabulary);
      return draft;
    });
  }

  TinyModel tiny{"gpt-oss"};
  std::unique_ptr<engine::Engine> loaded = load(tiny, kContext);
  Stop stop = Stop::asked;
};

TEST_P(Speculation, ARejectionAtAnyPlaceLeavesNoTrace) {
  Sequence sequence(*loaded, kLively);
  const Text truth = generate(sequence, 40, nullptr);
  ASSERT_GT(std::set(truth.begin() + kPrompt, truth.end()).size(), 15);
  for (size_t wrong = 0; wrong <= engine::kLongestDraft; ++wrong) {
    Eager drafter = spoiled_at(truth, wrong);
    EXPECT_EQ(generate(sequence, 40, &drafter), truth) << wrong;
    EXPECT_EQ(drafter.accepted > 0, wrong > 0);
    EXPECT_EQ(drafter.rejected > 0, wrong < engine::kLongestDraft);
  }
}

TEST_P(Speculation, AnEndTokenOrALimitAtAnyPlaceEndsTheReplyThere) {
  Sequence sequence(*loaded, kLively);
  const Text truth = generate(sequence, 40, nullptr);
  Eager drafter = spoiled_at(truth, SIZE_MAX);
  for (size_t count = 1; count < 20; ++count) {
    const auto expected = testing::ElementsAreArray(std::span(truth).first(kPrompt + count));
    EXPECT_THAT(generate(sequence, count, &drafter), expected);
    EXPECT_EQ(stop, Stop::limit);
    EXPECT_THAT(generate(sequence, 40, &drafter, count), expected);
    EXPECT_EQ(stop, Stop::asked);
    EXPECT_THAT(sequence.verify(std::span(truth).subspan(sequence.size(), 16)),
                testing::ElementsAreArray(std::span(truth).subspan(kPrompt + count, 16)));
  }
}

// The draft model is the main one with a shorter context, and the reply fills the main one's.
TEST_P(Speculation, NoSourceChangesALongReply) {
  TinyModel twin("gpt-oss");
  const std::unique_ptr<engine::Engine> small = load(twin, 300);
  for (const steps::Sampling& sampling : {steps::Sampling{.temperature = 0}, kLively}) {
    Sequence sequence(*loaded, sampling);
    const Text truth = generate(sequence, SIZE_MAX, nullptr);
    ASSERT_EQ(truth.size(), kContext + 1);

    engine::NgramSource ngrams;
    engine::DraftModelSource alike(*small, *loaded, sampling);
    engine::DraftModelSource unlike(*small, *loaded, {.temperature = 1, .seed = 9});
    for (engine::DraftSource* source : std::initializer_list<engine::DraftSource*>{&ngrams, &alike, &unlike}) {
      Eager drafter(*source);
      EXPECT_EQ(generate(sequence, SIZE_MAX, &drafter), truth);
      EXPECT_EQ(stop, Stop::context_full);
      EXPECT_GT(source == &alike ? drafter.accepted : drafter.accepted + drafter.rejected, 20);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Speculation, each_device(), device_of);

}  // namespace
}  // namespace clove::test
