#include "steps/rig.h"

namespace clove::test {
namespace {

// Small enough for an emulator. Fifteen columns take a tile of each width.
TEST(Products, EachFormatInTilesOfEachWidth) {
  RandomWeights random;
  for (const gguf::FormatInfo& format : gguf::kFormats) {
    const uint32_t length = format.block_values == 256 ? 512 : 288;
    steps::Model model = model_reading(random.table(random.exact_vector(size_t{15} * length), length));
    append(model, steps::Projection{.parts = {{random.matrix(format.format, 37, length)}}}, 37);
    Rig rig(model);
    const Rows together = rig.run(steps::Role::prefill, consecutive(15));
    EXPECT_TRUE(is_close(together, rig.expected(consecutive(15)), kFloatNoise)) << format.name;
    EXPECT_EQ(rig.run(steps::Role::decode, consecutive(15), 1), together) << format.name;
  }
}

// The sums that x86 keeps in 16 bits are then at their largest.
TEST(Products, ExtremeCodesDoNotOverflow) {
  RandomWeights random;
  std::vector<float> inputs(512, 1);
  std::fill(inputs.begin() + 256, inputs.end(), -1);
  for (const gguf::FormatInfo& format : gguf::kFormats) {
    if (!gguf::is_quantized(format.format)) continue;
    std::vector<uint8_t> bytes;
    for (const uint8_t codes : {0x00, 0xFF, 0x80, 0x77}) {
      std::ranges::copy(RandomWeights::filled_row(format.format, 256, codes), std::back_inserter(bytes));
    }
    steps::Model model = model_reading(random.table(inputs, 256));
    append(model, steps::Projection{.parts = {{{format.format, 4, 256, bytes}}}}, 4);
    EXPECT_TRUE(Rig(model).agrees(steps::Role::decode, consecutive(2), kFloatNoise)) << format.name;
  }
}

}  // namespace
}  // namespace clove::test
