#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/files.h"
#include "gguf/format.h"

namespace clove::gguf {

struct Tensor {
  std::string_view name;
  Format format = Format::f32;
  std::array<uint64_t, 4> shape = {1, 1, 1, 1};  // row length first
  Bytes data;
};

// Tensors start at multiples of this, unless general.alignment says otherwise.
inline constexpr uint32_t kDefaultAlignment = 32;

constexpr uint64_t aligned(uint64_t size, uint64_t alignment) { return (size + alignment - 1) / alignment * alignment; }

}  // namespace clove::gguf
