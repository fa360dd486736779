// Readies queries, keys and values, and puts the last two into the cache, as steps/cache_layout.h says.
#pragma once

#include <complex>

#include "cpu/batch.h"

namespace clove::cpu {

// The Walsh-Hadamard rotation of each `size` values. It is its own inverse.
void spread(std::span<float> values, uint32_t size);

// Head `head` of a column's input, numbered as queries, keys, values. `turns` has the turn of each of RoPE's pairs.
void prepare_head(const steps::Attention& step, const Kernels& kernels, const float* input, uint32_t head,
                  const std::complex<float>* turns, std::span<Floats> prepared);

// `side` is the start of a run's keys or values.
void store_head(gguf::Format format, bool of_keys, std::span<const Floats> prepared, uint32_t position, uint8_t* side);

}  // namespace clove::cpu
