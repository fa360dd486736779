#include "gguf/quantize.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "support/helpers.h"

namespace clove::gguf {
namespace {

std::vector<uint8_t> quantize_block(Format format, std::vector<float> start, size_t bytes_kept) {
  start.resize(32);
  std::vector<uint8_t> bytes = quantize(format, start);
  bytes.resize(bytes_kept);
  return bytes;
}

TEST(Quantize, Q8RoundsHalvesAwayFromZero) {
  EXPECT_THAT(quantize_block(Format::q8_0, {-127, 2.5, -2.5, std::nextafter(0.5F, 0.0F), 0.5}, 7),
              testing::ElementsAre(0x00, 0x3C, 0x81, 3, 0xFD, 0, 1));
}

TEST(Quantize, Q4GivesTheExtremeValueTheLowestCode) {
  EXPECT_THAT(quantize_block(Format::q4_0, {8, -8, 3, 0.4F}, 6),
              testing::ElementsAre(0x00, 0xBC, 0x80, 0x8F, 0x85, 0x88));
}

TEST(Quantize, TinyValuesBecomeZero) {
  EXPECT_THAT(quantize_block(Format::q8_0, {1e-40F}, 34), testing::Each(0));
  EXPECT_THAT(quantize_block(Format::q4_0, {-1e-40F}, 3), testing::ElementsAre(0, 0, 0x88));
}

TEST(Quantize, DecodingComesWithinOneStep) {
  std::mt19937 random(2);
  std::vector<float> values(1024);
  std::ranges::generate(values, [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  for (const auto& [format, step] :
       {std::pair{Format::f32, 0.0F}, {Format::f16, 0x1p-12F}, {Format::q8_0, 0.6F / 127}, {Format::q4_0, 0.126F}}) {
    std::vector<float> decoded(values.size());
    decode(format, quantize(format, values), decoded);
    EXPECT_THAT(decoded, testing::Pointwise(testing::FloatNear(step), values)) << info(format).name;
  }
  EXPECT_THAT(test::error_of([&] { quantize(Format::q6_k, values); }), testing::HasSubstr("does not write q6_k"));
}

}  // namespace
}  // namespace clove::gguf
