#include "devices.h"

namespace clove::test {
namespace {

using engine::Sequence;
using engine::Stop;
using engine::Token;

struct Sequences : OnEachDevice {
  static constexpr uint32_t kContext = 600;

  void SetUp() override {
    tiny = std::make_unique<TinyModel>();
    const engine::Settings settings =
        settings_for(GetParam(), {.sequences = 2, .context = kContext, .micro_batch = 100});
    loaded = std::make_unique<engine::Engine>(tiny->open(gguf::Format::f32), settings, 0, ignore_progress);
  }

  static std::vector<Token> prompt(size_t size) {
    std::vector<Token> tokens(size);
    for (size_t i = 0; i < size; ++i) tokens[i] = static_cast<Token>(i * i % TinyModel::kVocabulary);
    return tokens;
  }

  std::vector<Token> generate(Sequence& sequence, engine::Tokens tokens, size_t limit, size_t wanted = SIZE_MAX) {
    std::vector<Token> reply;
    const auto read = [&](Token token) {
      reply.push_back(token);
      return reply.size() < wanted;
    };
    stop = sequence.generate(tokens, limit, read, ignore_progress);
    return reply;
  }

  std::unique_ptr<TinyModel> tiny;
  std::unique_ptr<engine::Engine> loaded;
  const steps::Sampling lively = {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 3, .seed = 5};
  Stop stop = Stop::asked;
};

// The first of these also outgrows the cache's first allocation in the middle of the reply.
TEST_P(Sequences, AReplyIsWhatVerifyingItPicks) {
  Sequence generating(*loaded, lively);
  const std::vector<Token> reply = generate(generating, prompt(500), 17);
  EXPECT_EQ(stop, Stop::limit);
  EXPECT_GT(std::set(reply.begin(), reply.end()).size(), 5);

  Sequence verifying(*loaded, lively);
  verifying.absorb(prompt(500), ignore_progress);
  EXPECT_THAT(verifying.verify(std::span(reply).first(16)), testing::ElementsAreArray(std::span(reply).subspan(1)));
}

TEST_P(Sequences, TheTokenQueuedAheadOfAStopLeavesNoTrace) {
  Sequence sequence(*loaded, lively);
  const std::vector<Token> whole = generate(sequence, prompt(60), 12);
  sequence.truncate(0);
  const std::vector<Token> start = generate(sequence, prompt(60), 12, 5);
  EXPECT_EQ(stop, Stop::asked);
  EXPECT_EQ(sequence.size(), 64);
  EXPECT_THAT(generate(sequence, std::span(start).last(1), 7), testing::ElementsAreArray(std::span(whole).subspan(5)));
}

TEST_P(Sequences, AFullContextEndsTheReplyAndALongerPromptIsRefused) {
  TinyModel same;
  engine::Settings settings = settings_for(GetParam(), loaded->backend().capacity());
  settings.cache_formats = {gguf::Format::q8_0, gguf::Format::q4_0};
  engine::Engine quantized(same.open(gguf::Format::f32), settings, 0, ignore_progress);
  for (engine::Engine* engine : {loaded.get(), &quantized}) {
    for (const uint32_t room : {1, 0}) {
      Sequence sequence(*engine);
      EXPECT_EQ(generate(sequence, prompt(kContext - room), 10).size(), room + 1);
      EXPECT_EQ(stop, Stop::context_full);
    }
    Sequence sequence(*engine);
    EXPECT_THAT(error_of([&] { return generate(sequence, prompt(kContext + 1), 10); }),
                testing::HasSubstr("601 tokens do not fit the context of 600"));
    EXPECT_EQ(sequence.size(), 0);
  }
}

TEST_P(Sequences, ALongPromptShowsProgressAndCanBeCancelled) {
  Sequence sequence(*loaded, lively);
  const std::vector<Token> expected = generate(sequence, prompt(550), 3);
  sequence.truncate(0);
  const Progress cancel_halfway = [](uint64_t done, uint64_t total) {
    if (2 * done > total) fail("cancelled");
  };
  EXPECT_EQ(error_of([&] { sequence.absorb(prompt(550), cancel_halfway); }), "cancelled");
  EXPECT_LT(sequence.size(), 550);
  sequence.truncate(0);
  EXPECT_EQ(generate(sequence, prompt(550), 3), expected);
}

TEST_P(Sequences, ThereAreOnlyAsManyAsWereAskedFor) {
  const Sequence first(*loaded);
  const Sequence second(*loaded);
  EXPECT_THAT(error_of([&] { const Sequence third(*loaded); }), testing::HasSubstr("all sequences are in use"));
}

INSTANTIATE_TEST_SUITE_P(Devices, Sequences, each_device(), device_of);

}  // namespace
}  // namespace clove::test
