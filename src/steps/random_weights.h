// Seeded weights in every format.
#pragma once

#include <cmath>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <vector>

#include "base/half.h"
#include "gguf/blocks.h"
#include "steps/steps.h"

namespace clove::steps {

// Owns the bytes of the matrices that it makes.
class RandomWeights {
 public:
  std::vector<float> vector(size_t length, float mean = 0, float deviation = 1) {
    std::normal_distribution<float> normal(mean, deviation);
    std::vector<float> values(length);
    for (float& value : values) value = normal(random_);
    return values;
  }

  // Values that int8 blocks hold exactly, so that a product with them has no quantization error.
  std::vector<float> exact_vector(size_t length) {
    std::vector<float> values(length);
    float step = 0;
    for (size_t i = 0; i < length; ++i) {
      if (i % gguf::kGroupValues == 0) step = std::ldexp(1.0F, -5 - static_cast<int>(random_() % 3));
      const int code = i % gguf::kGroupValues == 0 ? 127 : static_cast<int>(random_() % 255) - 127;
      values[i] = step * static_cast<float>(code);
    }
    return values;
  }

  // An F32 matrix with these rows.
  Matrix table(const std::vector<float>& values, uint32_t row_length) {
    std::vector<uint8_t>& bytes = storage_.emplace_back(values.size() * sizeof(float));
    std::memcpy(bytes.data(), values.data(), bytes.size());
    return {gguf::Format::f32, static_cast<uint32_t>(values.size() / row_length), row_length, bytes};
  }

  // Every code and factor is random, and a row's length as a vector is about `gain`.
  Matrix matrix(gguf::Format format, uint32_t rows, uint32_t row_length, float gain = 1) {
    constexpr size_t kSample = 8192;
    std::vector<float> sample(kSample);
    gguf::decode(format, blocks(format, kSample, 1), sample);
    const double squares = std::inner_product(sample.begin(), sample.end(), sample.begin(), 0.0);
    const auto scale = static_cast<float>(gain / std::sqrt(squares / kSample * row_length));
    return {format, rows, row_length, storage_.emplace_back(blocks(format, size_t{rows} * row_length, scale))};
  }

  Matrix experts(gguf::Format format, uint32_t count, uint32_t rows, uint32_t row_length) {
    const Matrix all = matrix(format, count * rows, row_length);
    return {format, rows, row_length, all.data, count, rows * all.row_bytes()};
  }

  // Of a quantized format: scales of one, and all other bytes alike.
  static std::vector<uint8_t> filled_row(gguf::Format format, size_t length, uint8_t byte) {
    std::vector<uint8_t> bytes(gguf::byte_size(format, length), byte);
    const uint16_t one = float_to_half(1);
    for (size_t at = 0; at < bytes.size(); at += gguf::info(format).block_bytes) {
      if (format == gguf::Format::mxfp4) {
        bytes[at] = 127;
        continue;
      }
      for (const auto& [place, factor] : scale_places(format)) std::memcpy(&bytes[at + place], &one, sizeof one);
    }
    return bytes;
  }

 private:
  // Where a block's f16 scale lies, and its f16 offset if it has one, with the factor that centres the weights.
  static std::vector<std::pair<size_t, float>> scale_places(gguf::Format format) {
    switch (format) {
      case gguf::Format::q2_k: return {{80, 1}, {82, 1.5F}};
      case gguf::Format::q3_k: return {{108, 1}};
      case gguf::Format::q6_k: return {{208, 1}};
      case gguf::Format::q4_1: return {{0, 1}, {2, -7.5F}};
      case gguf::Format::q5_1: return {{0, 1}, {2, -15.5F}};
      case gguf::Format::q4_k: return {{0, 1}, {2, 7.5F}};
      case gguf::Format::q5_k: return {{0, 1}, {2, 15.5F}};
      default: return {{0, 1}};
    }
  }

  std::vector<uint8_t> blocks(gguf::Format format, size_t values, float scale) {
    std::vector<uint8_t> bytes(gguf::byte_size(format, values));
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random_());
    std::uniform_real_distribution<float> size(0.6F * scale, 1.4F * scale);
    const auto next_scale = [&] { return random_() % 2 == 0 ? size(random_) : -size(random_); };
    const auto places = scale_places(format);
    for (size_t at = 0; at < bytes.size(); at += gguf::info(format).block_bytes) {
      const auto put = [&](size_t place, auto bits) { std::memcpy(&bytes[at + place], &bits, sizeof bits); };
      if (format == gguf::Format::f32) {
        put(0, next_scale());
      } else if (format == gguf::Format::bf16) {
        put(0, static_cast<uint16_t>(std::bit_cast<uint32_t>(next_scale()) >> 16));
      } else if (format == gguf::Format::mxfp4) {
        put(0, static_cast<uint8_t>(127 + std::ilogb(scale) + static_cast<int>(random_() % 2)));
      } else {
        const float own = next_scale();
        for (const auto& [place, factor] : places) put(place, float_to_half(own * factor));
      }
    }
    return bytes;
  }

  std::mt19937 random_{7};
  std::deque<std::vector<uint8_t>> storage_;
};

}  // namespace clove::steps
