#include <sys/mman.h>

#include <cmath>

#include "rig.h"

namespace clove::test {
namespace {

using gguf::Format;
using steps::Fan;
using steps::Projection;
using steps::Role;
using steps::Weighing;

// The test sets each column's scores, so that rounding never changes a choice.
struct Experts : testing::Test {
  static constexpr uint32_t kColumns = 150;

  struct Layer {
    uint32_t experts;
    uint32_t used;
    Format format = Format::q4_0;
    Weighing weighing = Weighing::softmax_of_chosen;
    uint32_t width = 96;
    uint32_t inner = 160;
  };

  // Values 0, 1 and 2 are the stream, the scores and the experts' hidden values.
  steps::Model model_of(const Layer& layer, const std::vector<float>& scores) {
    steps::Model model =
        model_reading(random.table(random.vector(size_t{kColumns} * layer.width, 0, 0.1F), layer.width));
    model.widths = {layer.width, layer.experts, layer.used * layer.inner};
    const auto first = [&] {
      return steps::Linear{random.experts(layer.format, layer.experts, layer.inner, layer.width)};
    };
    model.steps.push_back({"scores", steps::Embedding{random.table(scores, layer.experts), 1}});
    model.steps.push_back({"gate_up", Projection{.norm = {{random.vector(layer.width, 1, 0.1F), 1e-5F}},
                                                 .parts = {first(), first()},
                                                 .combine = steps::Combine::swiglu,
                                                 .routing = {{1, layer.used, layer.weighing, Fan::out}},
                                                 .output = 2}});
    model.steps.push_back(
        {"down", Projection{.input = 2,
                            .parts = {{random.experts(layer.format, layer.experts, layer.width, layer.inner)}},
                            .routing = {{1, layer.used, layer.weighing, Fan::in}},
                            .adds_to_output = true}});
    model.tail = model.steps.size();
    return model;
  }

  steps::Model model_of(const Layer& layer) { return model_of(layer, random.vector(size_t{kColumns} * layer.experts)); }

  static void expect_both_skeletons(const steps::Model& model, const RigOptions& options = wide()) {
    Rig rig(model, options);
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(3), 2 * kInt8Noise));
    EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(kColumns), 2 * kInt8Noise));
    if (full_tests()) {
      EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(17), 2 * kInt8Noise));
    }
  }

  static RigOptions wide() {
    RigOptions options;
    options.capacity = {.context = 256, .micro_batch = 256};
    return options;
  }

  RandomWeights random;
};

// The dense tests cover each decoder, so the quick set takes one format of each kind.
TEST_F(Experts, InEachFormat) {
  for (const gguf::FormatInfo& format : gguf::kFormats) {
    if (!full_tests() && format.format != Format::q6_k && format.format != Format::f16) continue;
    SCOPED_TRACE(format.name);
    expect_both_skeletons(model_of({.experts = 4, .used = 2, .format = format.format, .width = 256, .inner = 256}));
  }
}

TEST_F(Experts, SixtyWeighedAgainstAll) {
  expect_both_skeletons(model_of({.experts = 60, .used = 4, .weighing = Weighing::softmax_of_all}));
}

TEST_F(Experts, MostOf256GetFewTokensOrNone) {
  const steps::Model model = model_of({.experts = 256, .used = 8});
  expect_both_skeletons(model);
  EXPECT_TRUE(Rig(model, wide()).agrees(Role::prefill, consecutive(17), 2 * kInt8Noise));
}

// The biases reach past both clamps.
TEST_F(Experts, AllAreActiveBiasedScaledAndClamped) {
  steps::Model model = model_of({.experts = 5, .used = 5});
  const std::vector<float> scales = random.vector(5, 1, 0.3F);
  for (const size_t index : {2, 3}) {
    auto& step = std::get<Projection>(model.steps[index].operation);
    step.routing->scales = scales;
    if (step.pairs_parts()) step.combine = steps::Combine::clamped_swiglu;
    for (steps::Linear& part : step.parts) part.bias = random.vector(size_t{5} * part.weights.rows, 0, 6);
  }
  expect_both_skeletons(model);
}

TEST_F(Experts, ASharedOne) {
  expect_both_skeletons(model_of({.experts = 1, .used = 1, .weighing = Weighing::sigmoid}));
}

TEST_F(Experts, AllTokensGoToTheSameOnesOrScoresTie) {
  const Layer layer = {.experts = 8, .used = 2};
  std::vector<float> scores = random.vector(size_t{kColumns} * layer.experts);
  for (size_t i = 0; i < scores.size(); ++i) scores[i] += i % layer.experts == 6 ? 200 : 0;
  expect_both_skeletons(model_of(layer, scores));
  for (float& score : scores) score = std::round(std::fmod(score, 2.0F));
  expect_both_skeletons(model_of(layer, scores));
}

TEST_F(Experts, AScoreThatIsNaNSpoilsOnlyItsColumn) {
  std::vector<float> scores = random.vector(size_t{kColumns} * 8);
  std::fill_n(scores.begin(), 8, NAN);
  Rig rig(model_of({.experts = 8, .used = 2}, scores), wide());
  const std::vector<steps::Column> columns = consecutive(3);
  for (const Role role : {Role::decode, Role::prefill}) {
    const Rows rows = rig.run(role, columns);
    EXPECT_THAT(rows[0], testing::Each(testing::IsNan()));
    EXPECT_TRUE(is_close({rows[1], rows[2]}, rig.expected(std::span(columns).last(2)), 2 * kInt8Noise));
  }
}

TEST_F(Experts, BitsDependOnNeitherTheRunNorTheBatchNorTheBuffers) {
  const steps::Model model = model_of({.experts = 60, .used = 4, .weighing = Weighing::softmax_of_all});
  Rig rig(model, wide());
  const Rows prompt = rig.run(Role::prefill, consecutive(70));
  for (int run = 1; run < 20; ++run) ASSERT_EQ(rig.run(Role::prefill, consecutive(70)), prompt);
  const Rows alone = rig.run(Role::decode, consecutive(16), 1);
  EXPECT_EQ(rig.run(Role::decode, consecutive(16)), alone);

  RigOptions capped = wide();
  capped.largest_buffer = 500 << 10;
  Rig split(model, capped);
  EXPECT_EQ(split.run(Role::decode, consecutive(16)), alone);
  EXPECT_EQ(split.run(Role::prefill, consecutive(70)), prompt);
}

// Untouched pages of the mapping take no memory. A device's buffers never pass 1 GiB, so offsets there stay small.
TEST_F(Experts, ATensorMayLieAcrossMoreThan4GiB) {
  constexpr size_t kStride = size_t{700} << 20;
  steps::Model model = model_of({.experts = 8, .used = 2});
  steps::Matrix& down = std::get<Projection>(model.steps.back().operation).parts.front().weights;
  void* mapping =
      mmap(nullptr, 8 * kStride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  const std::span bytes(static_cast<uint8_t*>(mapping), 8 * kStride);
  const Rows expected = Rig(model, wide()).expected(consecutive(16));
  for (uint32_t i = 0; i < 8; ++i) std::ranges::copy(down.expert(i).data, &bytes[i * kStride]);
  down.data = bytes;
  down.expert_stride = kStride;
  EXPECT_TRUE(is_close(Rig(model, wide()).run(Role::decode, consecutive(16)), expected, 2 * kInt8Noise));
  munmap(mapping, bytes.size());
}

}  // namespace
}  // namespace clove::test
