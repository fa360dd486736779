// Sequences of a model whose first layer has a window, and whose pages are reused as they go.
#include "devices.h"
#include "steps/reference.h"

namespace clove::test {
namespace {

using engine::Sequence;
using engine::Token;
using Rows = std::vector<std::vector<float>>;

struct Windows : OnEachDevice {
  static constexpr uint32_t kWindow = 8;

  // Its weights are floats, so that the plain reference holds closely.
  void SetUp() override {
    tiny = std::make_unique<TinyModel>("gpt-oss");
    tiny->set("attention.sliding_window", kWindow);
    tiny->set_in_layers("attn_sinks", {2});
    const engine::Settings settings = settings_for(GetParam(), {.sequences = 2, .context = 2048, .micro_batch = 32});
    loaded = std::make_unique<engine::Engine>(tiny->open(gguf::Format::f32), settings, 0, ignore_progress);
  }

  static std::vector<Token> text(size_t size) {
    std::vector<Token> tokens(size);
    for (size_t i = 0; i < size; ++i) tokens[i] = static_cast<Token>((i * i + i / 7) % TinyModel::kVocabulary);
    return tokens;
  }

  static Rows logits(Sequence& sequence, engine::Tokens tokens, size_t chunk) {
    Rows rows;
    for (size_t done = 0; done < tokens.size(); done += chunk) {
      sequence.read_logits(tokens.subspan(done, std::min(chunk, tokens.size() - done)), 0,
                           [&](std::span<const float> row) { rows.emplace_back(row.begin(), row.end()); });
    }
    return rows;
  }

  [[nodiscard]] Rows expected(engine::Tokens tokens) const {
    const steps::Model& model = loaded->model();
    std::vector<steps::reference::Cache> caches(model.steps.size());
    Rows rows;
    for (uint32_t position = 0; position < tokens.size(); ++position) {
      std::vector<steps::reference::Vector> values(model.widths.size());
      for (size_t i = 0; i < caches.size(); ++i)
        steps::reference::run(model.steps[i], {tokens[position], position}, values, caches[i]);
      rows.emplace_back(values.back().begin(), values.back().end());
    }
    return rows;
  }

  std::unique_ptr<TinyModel> tiny;
  std::unique_ptr<engine::Engine> loaded;
};

// The longer prompt passes the pool's size several times. Logits are about 2, and a wrong key moves them by as much.
TEST_P(Windows, NoChunkOverwritesWhatIsStillInTheWindow) {
  for (const size_t prompt : {40, 700}) {
    const std::vector<Token> tokens = text(prompt + 2 * kWindow);
    const Rows exact = expected(tokens);
    for (const size_t chunk : prompt == 40 ? std::vector<size_t>{1, 7, 8, 9, 16} : std::vector<size_t>{9, 32}) {
      Sequence sequence(*loaded);
      Rows rows = logits(sequence, std::span(tokens).first(prompt), chunk);
      std::ranges::copy(logits(sequence, std::span(tokens).subspan(prompt), 1), std::back_inserter(rows));
      for (size_t i = 0; i < exact.size(); ++i)
        ASSERT_THAT(rows.at(i), testing::Pointwise(testing::FloatNear(0.1F), exact[i])) << chunk << " " << i;
    }
  }
}

TEST_P(Windows, ADraftCanAlwaysBeTakenBack) {
  const std::vector<Token> tokens = text(220);
  Sequence sequence(*loaded);
  sequence.absorb(std::span(tokens).first(192), ignore_progress);
  for (uint32_t size = 192; size < 204; ++size) {
    const auto draft = std::span(tokens).subspan(size, steps::kWidestDecode);
    const Rows first = logits(sequence, draft, 1);
    sequence.truncate(size);
    ASSERT_EQ(sequence.size(), size);
    EXPECT_EQ(logits(sequence, draft, 1), first);
    sequence.truncate(size + 1);
  }
}

TEST_P(Windows, ALongerWayBackEndsAtTheCheckpointOrAtNothing) {
  Sequence sequence(*loaded);
  sequence.absorb(text(130), ignore_progress);
  sequence.checkpoint();
  const Rows first = logits(sequence, text(3), 1);
  sequence.absorb(text(600), ignore_progress);
  Sequence(*loaded).absorb(text(600), ignore_progress);
  sequence.truncate(400);
  ASSERT_EQ(sequence.size(), 130);
  EXPECT_EQ(logits(sequence, text(3), 1), first);
  sequence.truncate(30);
  EXPECT_EQ(sequence.size(), 0);
}

// The reply passes a page's end while its next token is already asked for.
TEST_P(Windows, AReplyIsWhatVerifyingItPicks) {
  const steps::Sampling lively = {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 3, .seed = 5};
  std::vector<Token> reply;
  Sequence(*loaded, lively)
      .generate(text(120), 17, [&](Token token) { return reply.push_back(token), true; }, ignore_progress);
  EXPECT_GT(std::set(reply.begin(), reply.end()).size(), 5);
  Sequence verifying(*loaded, lively);
  verifying.absorb(text(120), ignore_progress);
  EXPECT_THAT(verifying.verify(std::span(reply).first(16)), testing::ElementsAreArray(std::span(reply).subspan(1)));
}

INSTANTIATE_TEST_SUITE_P(Devices, Windows, each_device(), device_of);

}  // namespace
}  // namespace clove::test
