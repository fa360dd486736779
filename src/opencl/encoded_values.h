// The encoded forms of kernels/activations.cl, made and read on the host for the self-check.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "opencl/dataflow.h"
#include "steps/reference.h"

namespace clove::opencl {

// A value as one form holds it, and how far that form's rounding may have moved it.
struct Reading {
  float value = 0;
  float slack = 0;
};

// A batch's result.
struct Readout {
  uint32_t width = 0;
  std::vector<std::vector<Reading>> forms;  // each is [column][width]
  bool headers_agree = true;                // with the values beside them
};

// In these, `gains` is empty for none.

// Changes a column a little, so that with its gains every form holds it exactly.
void make_exact(steps::reference::Vector& column, std::span<const float> gains);

// Column c is `distinct[c % distinct.size()]`.
std::vector<uint8_t> encode_columns(const Encoding& encoding, std::span<const steps::reference::Vector> distinct,
                                    std::span<const float> gains, uint32_t columns);

// Adds each form that `encoding` has, with the gains taken out again.
void decode_columns(const Encoding& encoding, Bytes bytes, std::span<const float> gains, uint32_t columns,
                    Readout& readout);

// That hold so many columns.
size_t encoded_bytes(const Encoding& encoding, uint32_t width, uint32_t columns);

}  // namespace clove::opencl
