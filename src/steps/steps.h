// A model, as every backend sees it: a list of coarse steps, in plain data.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gguf/format.h"

namespace clove::steps {

// A vector of floats for each column of a batch. An index into Model::widths.
using Value = uint32_t;

// Weights as the file stores them, row after row. With several experts, each has a matrix of this shape.
struct Matrix {
  gguf::Format format = gguf::Format::f32;
  uint32_t rows = 0;
  uint32_t row_length = 0;
  Bytes data;
  uint32_t experts = 1;
  size_t expert_stride = 0;  // in bytes

  [[nodiscard]] size_t row_bytes() const { return gguf::byte_size(format, row_length); }
  [[nodiscard]] Matrix expert(uint32_t index) const {
    return {format, rows, row_length, data.subspan(index * expert_stride, rows * row_bytes())};
  }
};

// x * gains / sqrt(mean(x^2) + epsilon)
struct RmsNorm {
  std::vector<float> gains;
  float epsilon = 0;
};

// The row of each column's token.
struct Embedding {
  Matrix table;
  Value output = 0;
};

struct Linear {
  Matrix weights;
  std::vector<float> bias;  // empty for none
};

enum class Combine {
  concatenate,  // of one to three parts; all but the last have a multiple of 32 rows
  swiglu,       // silu(first) * second
};

// How a chosen expert's score becomes its weight.
enum class Weighing { softmax_of_chosen, softmax_of_all, sigmoid };

enum class Fan {
  out,  // each chosen expert's result times its weight, one after the other
  in,   // the sum of each chosen expert's result on its own part of the input; it follows a fan-out by the same scores
};

// Each column takes the `used` experts with the highest scores, best first. Of equal scores the lower index wins.
// Experts have no bias, and each one's part of a value is a multiple of 32 long.
struct Routing {
  Value scores = 0;
  uint32_t used = 0;
  Weighing weighing = Weighing::softmax_of_chosen;
  Fan fan = Fan::out;
};

inline constexpr uint32_t kMostExperts = 1024;

// output = combine(parts(norm(input))), or output += that.
struct Projection {
  Value input = 0;
  std::optional<RmsNorm> norm;
  std::vector<Linear> parts;
  Combine combine = Combine::concatenate;
  std::optional<Routing> routing;
  bool adds_to_output = false;
  Value output = 0;

  [[nodiscard]] bool fans(Fan fan) const { return routing && routing->fan == fan; }
};

// Turns pair i of a head by position * frequencies[i] radians. Values past the pairs stay as they are.
struct Rope {
  std::vector<double> frequencies;
  bool pairs_across_halves = false;  // pair i is (i, i + pairs), not (2i, 2i + 1)
  float magnitude = 1;
};

struct HeadNorms {
  std::vector<float> query_gains;
  std::vector<float> key_gains;
  float epsilon = 0;
};

// Causal attention. The input is all query heads, then key heads, then value heads. Queries and keys are normed
// and turned; keys and values join this step's cache, in f16.
struct Attention {
  Value input = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  std::optional<HeadNorms> norms;
  Rope rope;
  float score_scale = 1;
  Value output = 0;
};

inline constexpr uint32_t kHeadSizeMultiple = 8;
inline constexpr uint32_t kLargestHeadSize = 512;

struct Step {
  std::string name;  // the same in every layer
  std::variant<Embedding, Projection, Attention> operation;

  [[nodiscard]] Value output() const {
    return std::visit([](const auto& kind) { return kind.output; }, operation);
  }
};

struct Model {
  std::vector<uint32_t> widths;
  std::vector<Step> steps;  // the last one's output is the logits

  // Steps from here on touch no cache, so they run only for the columns whose result is wanted.
  // Of earlier values, they read only the output of the step just before.
  size_t tail = 0;

  uint32_t trained_context = 0;

  // Told of each range of weights that a backend has copied, so that they are not held twice.
  std::function<void(Bytes)> release = [](Bytes) {};

  [[nodiscard]] uint32_t vocabulary() const { return widths[steps.back().output()]; }
};

}  // namespace clove::steps
