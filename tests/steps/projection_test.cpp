#include <cmath>

#include "rig.h"

namespace clove::test {
namespace {

using gguf::Format;
using steps::Combine;
using steps::Projection;
using steps::Role;

TEST(Comparer, FailsOnNaNAndOnSmallErrors) {
  EXPECT_TRUE(is_close({{1, 2}}, {{1, 2}}, 1e-3));
  EXPECT_FALSE(is_close({{1, NAN}}, {{1, 2}}, 1e-3));
  EXPECT_FALSE(is_close({{1, 2}}, {{1, NAN}}, 1e-3));
  EXPECT_FALSE(is_close({{1, 2.004}}, {{1, 2}}, 1e-3));
  EXPECT_FALSE(is_close({}, {}, 1e-3));
}

struct Projections : testing::Test {
  static constexpr uint32_t kColumns = 65;

  steps::Model reading_exact(uint32_t length) {
    std::vector<float> inputs;
    for (uint32_t i = 0; i < kColumns; ++i) std::ranges::copy(random.exact_vector(length), std::back_inserter(inputs));
    return model_reading(random.table(inputs, length));
  }

  steps::Model reading_random(uint32_t length) {
    return model_reading(random.table(random.vector(size_t{kColumns} * length), length));
  }

  steps::Linear biased(Format format, uint32_t rows, uint32_t length) {
    return {random.matrix(format, rows, length), random.vector(rows)};
  }

  steps::RmsNorm norm(uint32_t length) { return {random.vector(length, 1, 0.1F), 1e-5F}; }

  // Llama's feed-forward block and head, where each step encodes the next one's input.
  steps::Model feed_forward(steps::Model model, Format gate, Format up, Format down) {
    const uint32_t width = model.widths.front();
    const Projection gated = {
        .norm = norm(width), .parts = {biased(gate, 352, width), biased(up, 352, width)}, .combine = Combine::swiglu};
    append(model, gated, 352);
    model.steps.push_back(
        {"down", Projection{.input = 1, .parts = {{random.matrix(down, width, 352)}}, .adds_to_output = true}});
    append(model, Projection{.norm = norm(width), .parts = {{random.matrix(down, 203, width)}}}, 203);
    return model;
  }

  static void expect_both_skeletons(const steps::Model& model, double noise, const RigOptions& options = {}) {
    Rig rig(model, options);
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(13), noise));
    if (rounding().on_matrix_units) noise = std::max(noise, kBfloatNoise);
    EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(kColumns), noise));
  }

  RandomWeights random;
};

struct EachFormat : Projections, testing::WithParamInterface<gguf::FormatInfo> {
  static std::vector<uint32_t> row_lengths() {
    const auto lengths = GetParam().block_values == 256 ? std::vector<uint32_t>{256, 768, 2304, 2816}
                                                        : std::vector<uint32_t>{32, 704, 2112, 2880};
    const size_t turn = gguf::find_format(static_cast<uint32_t>(GetParam().format)) - gguf::kFormats.data();
    return full_tests() ? lengths : std::vector{lengths[(turn + 1) % lengths.size()]};
  }
};

TEST_P(EachFormat, MultipliesExactlyWhateverTheShape) {
  for (const uint32_t length : row_lengths()) {
    for (const uint32_t rows : {1, 63, 129, 2049}) {
      SCOPED_TRACE(fmt::format("{} rows of {}", rows, length));
      steps::Model model = reading_exact(length);
      append(model, Projection{.parts = {{random.matrix(GetParam().format, rows, length)}}}, rows);
      expect_both_skeletons(model, kFloatNoise);
    }
  }
}

TEST_P(EachFormat, LooksUpEachRowOfATable) {
  for (const uint32_t length : row_lengths()) {
    Rig rig(model_reading(random.matrix(GetParam().format, 63, length)));
    EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(63), kFloatNoise)) << length;
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, EachFormat, testing::ValuesIn(gguf::kFormats),
                         [](const auto& tested) { return std::string(tested.param.name); });

TEST_F(Projections, F16RowsNeedNoAlignment) {
  for (const uint32_t length : {129, 130, 131}) {
    steps::Model model = reading_exact(length);
    append(model, Projection{.parts = {{random.matrix(Format::f16, 33, length)}}}, 33);
    expect_both_skeletons(model, kFloatNoise);
  }
}

TEST_F(Projections, OneStepJoinsThreeFormats) {
  steps::Model model = reading_random(512);
  const std::vector parts = {biased(Format::q4_k, 96, 512), biased(Format::f16, 32, 512),
                             biased(Format::q6_k, 45, 512)};
  append(model, Projection{.norm = norm(512), .parts = parts}, 173);
  expect_both_skeletons(model, kInt8Noise);
}

TEST_F(Projections, AGateTakesAStretchAndItsResultIsCapped) {
  steps::Model model = reading_exact(64);
  model.widths.push_back(160);
  model.steps.insert(model.steps.begin() + 1,
                     {"second", steps::Embedding{random.matrix(Format::q8_0, kColumns, 160), 1, 12}});
  model.widths.push_back(64);
  model.steps.push_back({"gate", Projection{.parts = {{random.matrix(Format::q4_0, 64, 64)}},
                                            .combine = Combine::geglu,
                                            .second = {{1, 96}},
                                            .soft_cap = 1.5F,
                                            .output = 2}});
  model.tail = model.steps.size();
  expect_both_skeletons(model, 2 * kFloatNoise);
}

TEST_F(Projections, StepsEncodeForTheNextOne) {
  expect_both_skeletons(feed_forward(reading_random(256), Format::q4_0, Format::q5_k, Format::q8_0), 2 * kInt8Noise);
}

TEST_F(Projections, AGateOfFloatsMayHaveAQuantizedUp) {
  steps::Model model = reading_random(96);
  const std::vector parts = {biased(Format::bf16, 40, 96), biased(Format::q4_0, 40, 96)};
  append(model, Projection{.parts = parts, .combine = Combine::swiglu}, 40);
  expect_both_skeletons(model, kInt8Noise);
}

// In the full set, each format has steps with few tiles, with many, and with long rows that nothing encodes.
TEST_F(Projections, AColumnsBitsDoNotDependOnItsBatch) {
  std::vector models = {feed_forward(reading_random(256), Format::q4_0, Format::q5_k, Format::q8_0)};
  for (const gguf::FormatInfo& info : std::span(gguf::kFormats).first(full_tests() ? gguf::kFormats.size() : 0)) {
    steps::Model& model = models.emplace_back(reading_random(2816));
    append(model, Projection{.norm = norm(2816), .parts = {biased(info.format, 768, 2816)}}, 768);
    const steps::Linear wide = biased(info.format, 9216, 768);
    append(model, Projection{.parts = {wide, wide}, .combine = Combine::swiglu}, 9216);
    append(model, Projection{.parts = {biased(info.format, 70, 9216)}}, 70);
  }
  for (const steps::Model& model : models) {
    SCOPED_TRACE(gguf::info(model.steps.back().matrices().front()->format).name);
    Rig rig(model);
    const Rows alone = rig.run(Role::decode, consecutive(16), 1);
    for (const size_t batch : full_tests() ? std::vector<size_t>{2, 3, 5, 16} : std::vector<size_t>{3, 16})
      EXPECT_TRUE(rig.run(Role::decode, consecutive(16), batch) == alone) << batch;
  }
}

TEST_F(Projections, WeightsSplitOverBuffersGiveTheSameBits) {
  steps::Model model = model_reading(random.matrix(Format::q8_0, 9000, 256));
  append(model, Projection{.parts = {biased(Format::q8_0, 3008, 256), biased(Format::q4_0, 3001, 256)}}, 6009);
  const std::vector<steps::Column> columns = {{0, 0}, {4500, 1}, {8999, 2}};
  RigOptions capped;
  capped.largest_buffer = 1 << 20;
  Rig split(model, capped);
  EXPECT_EQ(split.run(Role::decode, columns), Rig(model).run(Role::decode, columns));
  EXPECT_TRUE(split.agrees(Role::prefill, columns, kInt8Noise));
}

// Each of these is past the range of f16: as a value, as a block's sum, or as a residual.
TEST_F(Projections, LargeActivationsDoNotOverflow) {
  constexpr uint32_t kWidth = 256;
  std::vector<float> inputs = random.vector(size_t{kColumns} * kWidth);
  for (size_t column = 0; column < kColumns; ++column) {
    const auto row = std::span(inputs).subspan(column * kWidth, kWidth);
    if (column % 3 == 0) row[5] = 1e5F;
    if (column % 3 == 1) std::ranges::fill(row.subspan(32, 32), 3000.0F);
    if (column % 3 == 2) std::ranges::copy(random.vector(kWidth, 0, 1e5F), row.begin());
  }
  const steps::Model reading = model_reading(random.table(inputs, kWidth));
  std::vector models = {feed_forward(reading, Format::q4_0, Format::q5_k, Format::q8_0), reading, reading};
  append(models[1], Projection{.parts = {{random.matrix(Format::q4_1, 129, kWidth)}}}, 129);
  append(models[2], Projection{.parts = {{random.matrix(Format::f16, 129, kWidth)}}}, 129);
  for (const steps::Model& model : models) {
    Rig rig(model);
    for (const size_t count : {1, 8, 63, 64, 65}) {
      EXPECT_TRUE(rig.agrees(count <= 8 ? Role::decode : Role::prefill, consecutive(count), 2 * kInt8Noise)) << count;
    }
  }
}

TEST_F(Projections, ANaNIsNotQuantizedAway) {
  std::vector<float> inputs = random.vector(size_t{2} * 256);
  inputs[40] = NAN;
  steps::Model model = model_reading(random.table(inputs, 256));
  append(model, Projection{.parts = {{random.matrix(Format::q4_1, 129, 256)}}}, 129);
  Rig rig(model);
  for (const Role role : {Role::decode, Role::prefill}) {
    const Rows rows = rig.run(role, consecutive(2));
    EXPECT_THAT(rows[0], testing::Each(testing::IsNan()));
    EXPECT_THAT(rows[1], testing::Each(testing::Not(testing::IsNan())));
  }
}

}  // namespace
}  // namespace clove::test
