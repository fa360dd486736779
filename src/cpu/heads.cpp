#include "cpu/heads.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/half.h"

namespace clove::cpu {
namespace {

// A block as the cache holds it.
struct Rounded {
  std::array<uint16_t, kBlock> codes{};
  uint16_t scale = 0;
};

Rounded round_block(Floats values, uint32_t bits) {
  for (float& value : values)
    value = value > -steps::kLargestCached ? std::min(value, steps::kLargestCached) : -steps::kLargestCached;
  Rounded rounded;
  if (bits == 16) {
    std::ranges::transform(values, rounded.codes.begin(), float_to_half);
    return rounded;
  }
  const auto [lowest, highest] = std::ranges::minmax(values);
  const float extreme = highest >= -lowest ? highest : lowest;
  rounded.scale = float_to_half(bits == 4 ? extreme / -8 : std::abs(extreme) / 127);
  const float scale = half_to_float(rounded.scale);
  const float factor = scale == 0 ? 0 : 1 / scale;
  const auto half_range = static_cast<float>(1U << (bits - 1));
  for (size_t i = 0; i < kBlock; ++i) {
    rounded.codes[i] =
        static_cast<uint16_t>(std::rint(std::clamp(values[i] * factor, -half_range, half_range - 1)) + half_range);
  }
  return rounded;
}

template <size_t kBits>
void store_blocks(bool of_keys, std::span<const Floats> prepared, uint32_t position, uint8_t* side) {
  const size_t code_bytes = size_t{128} * kBits;
  const size_t own = position % steps::kRunPositions;
  const size_t row = (of_keys ? own : own / 2) % 4;
  for (size_t block = 0; block < prepared.size(); ++block) {
    const Rounded rounded = round_block(prepared[block], kBits);
    for (size_t quad = 0; quad < 8; ++quad) {
      const size_t place = of_keys ? steps::patch_place(quad / 2, own / 4) : steps::patch_place(own / 8, quad);
      uint8_t* patch = side + block * code_bytes + 16 * place + (of_keys ? quad : own) % 2 * 2;
      uint16_t half = 0;
      for (size_t i = 0; i < 4; ++i) {
        const size_t shift = i * kBits % 16;
        half = (shift == 0 ? 0 : half) | rounded.codes[4 * quad + i] << shift;
        const size_t word = steps::patch_word(kBits, row, i);
        std::memcpy(patch + word / 4 * 32 * 16 + word % 4 * 4, &half, sizeof half);
      }
    }
    if (kBits < 16)
      std::memcpy(side + prepared.size() * code_bytes + 2 * (block * kBlock + own), &rounded.scale,
                  sizeof rounded.scale);
  }
}

}  // namespace

void spread(std::span<float> values, uint32_t size) {
  for (size_t apart = 1; apart < size; apart *= 2) {
    for (size_t first = 0; first < values.size(); first += 2 * apart) {
      for (size_t i = first; i < first + apart; ++i)
        std::tie(values[i], values[i + apart]) =
            std::pair(values[i] + values[i + apart], values[i] - values[i + apart]);
    }
  }
  const float factor = 1 / std::sqrt(static_cast<float>(size));
  for (float& value : values) value *= factor;
}

void prepare_head(const steps::Attention& step, const Kernels& kernels, const float* input, uint32_t head,
                  const std::complex<float>* turns, std::span<Floats> prepared) {
  const size_t size = step.head_size;
  const bool is_query = head < step.heads;
  const bool is_value = head >= step.heads + step.kv_heads;
  const std::span values(floats_of(prepared.data()), prepared.size() * kBlock);
  prepared.back() = {};
  std::copy_n(input + (head < step.input_heads() ? head : head - step.kv_heads) * size, size, values.begin());

  float factor = is_query ? step.score_scale : 1;
  if (step.norms && (!is_value || step.norms->norms_values)) {
    factor /= std::sqrt(kernels.sum_of_squares(prepared) / static_cast<float>(size) + step.norms->epsilon);
  }
  for (float& value : values) value *= factor;
  if (!is_value) {
    if (step.norms)
      std::ranges::transform(values, is_query ? step.norms->query_gains : step.norms->key_gains, values.begin(),
                             std::multiplies());
    const size_t pairs = step.rope.frequencies.size();
    std::array<float, steps::kLargestHeadSize> given;  // NOLINT(*-member-init): written before it is read
    std::copy_n(values.begin(), 2 * pairs, given.begin());
    for (size_t i = 0; i < pairs; ++i) {
      const float x = given[step.rope.pairs_across_halves ? i : 2 * i];
      const float y = given[step.rope.pairs_across_halves ? i + pairs : 2 * i + 1];
      values[2 * i] = x * turns[i].real() - y * turns[i].imag();
      values[2 * i + 1] = x * turns[i].imag() + y * turns[i].real();
    }
  }
  if (gguf::is_quantized(is_value ? step.formats.values : step.formats.keys))
    spread(values, is_value ? kBlock : steps::key_rotation(step));
}

void store_head(gguf::Format format, bool of_keys, std::span<const Floats> prepared, uint32_t position, uint8_t* side) {
  const uint32_t bits = steps::cache_bits(format);
  (bits == 16 ? store_blocks<16> : bits == 8 ? store_blocks<8> : store_blocks<4>)(of_keys, prepared, position, side);
}

}  // namespace clove::cpu
