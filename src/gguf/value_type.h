#pragma once

#include <cstdint>

namespace clove::gguf {

// The kinds of metadata values. The numbers are GGUF's.
enum class ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

}  // namespace clove::gguf
