#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gguf/format.h"

namespace clove::gguf {

// Encodes whole blocks of finite values as f32, f16, q8_0 or q4_0, rounding as llama.cpp's quantizer does.
// Another format is an Error.
std::vector<uint8_t> quantize(Format format, std::span<const float> values);

}  // namespace clove::gguf
