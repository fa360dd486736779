#include "opencl/encoded_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/half.h"
#include "steps/processor.h"

namespace clove::opencl {
namespace {

using steps::reference::Vector;

constexpr size_t kBlock = gguf::kGroupValues;
using Block = std::array<float, kBlock>;

// Where one block of one column lies, in bytes.
struct Places {
  Places(const Encoding& encoding, uint32_t width, size_t column, size_t block) {
    const EncodedLayout layout(encoding, steps::blocks_of(width));
    const size_t start = column * layout.size;
    header = 16 * (start + block);
    squares = encoding.codes ? header + 12 : 16 * start + 4 * block;
    codes = 16 * (start + layout.codes_at + 2 * block);
    bfloats = 16 * (start + layout.bfloats_at + 4 * block);
    floats = 16 * (start + layout.floats_at + 8 * block);
    woven_codes = size_t{16} * layout.woven_codes_at + 32 * (block * encoding.woven + column);
    woven_scale = size_t{16} * layout.woven_scales_at + 4 * (block * encoding.woven + column);
  }

  [[nodiscard]] size_t bfloat(size_t i) const { return bfloats + 2 * (i / 4 * 4 + i % 2 * 2 + i / 2 % 2); }
  [[nodiscard]] size_t woven_code(size_t i) const { return woven_codes + i / 4 % 4 * 8 + i / 16 * 4 + i % 4; }

  size_t header, squares, codes, bfloats, floats, woven_codes, woven_scale;  // NOLINT(readability-isolate-declaration)
};

template <typename T>
T get(Bytes bytes, size_t at) {
  T value;
  std::memcpy(&value, &bytes[at], sizeof value);
  return value;
}

float gain_at(std::span<const float> gains, size_t i) { return gains.empty() ? 1 : gains[i]; }

Block with_gains(const Vector& column, std::span<const float> gains, size_t first) {
  Block block{};
  for (size_t i = first; i < std::min(first + kBlock, column.size()); ++i) {
    const auto value = static_cast<float>(column[i] * gain_at(gains, i));
    block.at(i - first) = std::isfinite(value) ? value : 0;
  }
  return block;
}

size_t place_of_largest(const Block& block) {
  return std::ranges::max_element(block, {}, [](float value) { return std::abs(value); }) - block.begin();
}

void encode_block(const Encoding& encoding, const Places& at, const Block& block, float squares, uint8_t* bytes) {
  const auto put = [&](size_t place, auto value) { std::memcpy(bytes + place, &value, sizeof value); };
  const float scale = std::abs(block.at(place_of_largest(block))) / 127;
  std::array<int32_t, 2> sums{};
  for (size_t i = 0; i < kBlock; ++i) {
    const auto code = static_cast<int8_t>(scale > 0 ? std::lrint(block.at(i) / scale) : 0);
    sums.at(i / 16) += code;
    if (encoding.codes) put(at.codes + i, code);
    if (encoding.woven != 0) put(at.woven_code(i), code);
    if (encoding.bfloats)
      put(at.bfloat(i), static_cast<uint16_t>((std::bit_cast<uint32_t>(block.at(i)) + 0x8000) >> 16));
    if (encoding.floats) put(at.floats + 4 * i, block.at(i));
  }
  put(at.squares, squares);
  if (encoding.woven != 0) put(at.woven_scale, scale);
  if (!encoding.codes) return;
  put(at.header, scale);
  put(at.header + 4, sums);
}

Reading read_code(Bytes bytes, size_t code, size_t scale) {
  const auto step = get<float>(bytes, scale);
  return {step * static_cast<float>(get<int8_t>(bytes, code)), 0.51F * step};
}

bool sums_agree(Bytes bytes, const Places& at) {
  std::array<int32_t, 2> sums{};
  for (size_t i = 0; i < kBlock; ++i) sums.at(i / 16) += get<int8_t>(bytes, at.codes + i);
  return sums == get<decltype(sums)>(bytes, at.header + 4);
}

// `read` gives value i of a block.
template <typename Read>
void decode_form(const Encoding& encoding, Bytes bytes, std::span<const float> gains, uint32_t columns, Read read,
                 Readout& readout) {
  std::vector<Reading>& form = readout.forms.emplace_back();
  for (size_t column = 0; column < columns; ++column) {
    for (size_t first = 0; first < readout.width; first += kBlock) {
      const Places at(encoding, readout.width, column, first / kBlock);
      double squares = 0;
      double slack = 0;
      for (size_t i = first; i < std::min<size_t>(first + kBlock, readout.width); ++i) {
        const Reading held = read(at, i - first);
        const float gain = gain_at(gains, i);
        const Reading& own = form.emplace_back(
            std::isnormal(gain) ? Reading{held.value / gain, held.slack / std::abs(gain)} : Reading{0, INFINITY});
        squares += double{own.value} * own.value;
        slack += double{own.slack} * own.slack;
      }
      const double miss = std::abs(std::sqrt(get<float>(bytes, at.squares)) - std::sqrt(squares));
      readout.headers_agree &= miss <= std::sqrt(slack) + 1e-3 * std::sqrt(squares) + 1e-15;
      if (encoding.codes) readout.headers_agree &= sums_agree(bytes, at);
    }
  }
}

}  // namespace

void make_exact(Vector& column, std::span<const float> gains) {
  for (size_t first = 0; first < column.size(); first += kBlock) {
    const Block block = with_gains(column, gains, first);
    const size_t largest = place_of_largest(block);
    const double step = std::exp2(std::ceil(std::log2(std::abs(block.at(largest)) / 127.0)));
    for (size_t i = first; i < std::min(first + kBlock, column.size()); ++i) {
      const double code = i - first == largest ? 127 : std::rint(block.at(i - first) / step);
      column[i] = block.at(i - first) == 0 ? 0 : code * step / gain_at(gains, i);
    }
  }
}

size_t encoded_bytes(const Encoding& encoding, uint32_t width, uint32_t columns) {
  return std::max(columns, encoding.woven) * encoding.bytes(steps::blocks_of(width));
}

std::vector<uint8_t> encode_columns(const Encoding& encoding, std::span<const Vector> distinct,
                                    std::span<const float> gains, uint32_t columns) {
  const auto width = static_cast<uint32_t>(distinct.front().size());
  std::vector<uint8_t> bytes(encoded_bytes(encoding, width, columns));
  for (size_t column = 0; column < columns; ++column) {
    const Vector& values = distinct[column % distinct.size()];
    for (size_t first = 0; first < width; first += kBlock) {
      const auto own = std::span(values).subspan(first, std::min(kBlock, width - first));
      encode_block(encoding, {encoding, width, column, first / kBlock}, with_gains(values, gains, first),
                   static_cast<float>(std::inner_product(own.begin(), own.end(), own.begin(), 0.0)), bytes.data());
    }
  }
  return bytes;
}

void decode_columns(const Encoding& encoding, Bytes bytes, std::span<const float> gains, uint32_t columns,
                    Readout& readout) {
  const auto add = [&](bool present, auto read) {
    if (present) decode_form(encoding, bytes, gains, columns, read, readout);
  };
  add(encoding.floats, [&](const Places& at, size_t i) { return Reading{get<float>(bytes, at.floats + 4 * i)}; });
  add(encoding.bfloats, [&](const Places& at, size_t i) {
    const float value = bfloat_to_float(get<uint16_t>(bytes, at.bfloat(i)));
    return Reading{value, std::abs(value) / 256};
  });
  add(encoding.codes, [&](const Places& at, size_t i) { return read_code(bytes, at.codes + i, at.header); });
  add(encoding.woven != 0,
      [&](const Places& at, size_t i) { return read_code(bytes, at.woven_code(i), at.woven_scale); });
}

}  // namespace clove::opencl
