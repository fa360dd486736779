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

// The row of each column's token, times `scale`.
struct Embedding {
  Matrix table;
  Value output = 0;
  float scale = 1;
};

struct Linear {
  Matrix weights;
  std::vector<float> bias;  // empty for none; with experts, one after the other
};

enum class Combine {
  concatenate,     // of one to three parts; all but the last have a multiple of 32 rows
  swiglu,          // silu(first) * second
  geglu,           // gelu(first) * second, in its tanh form
  clamped_swiglu,  // with x = min(first, 7): x * sigmoid(1.702 x) * (clamp(second, -7, 7) + 1)
};

// How a chosen expert's score becomes its weight.
enum class Weighing { softmax_of_chosen, softmax_of_all, sigmoid };

enum class Fan {
  out,  // each chosen expert's result times its weight, one after the other
  // The sum of each chosen expert's result on its own part of the input. It follows a fan-out by the same routing,
  // which has weighted that input, so only biases are weighted here.
  in,
};

// Each column takes the `used` experts with the highest scores, best first. Of equal scores the lower index wins.
// Each expert's part of a value is a multiple of 32 long.
struct Routing {
  Value scores = 0;
  uint32_t used = 0;
  Weighing weighing = Weighing::softmax_of_chosen;
  Fan fan = Fan::out;
  std::vector<float> scales;  // of each expert's weight; empty for none
};

inline constexpr uint32_t kMostExperts = 1024;

// Part of a value, from a multiple of 32 on.
struct Stretch {
  Value value = 0;
  uint32_t first = 0;
};

// output = combine(parts(norm(input))), or output += that.
struct Projection {
  Value input = 0;
  std::optional<RmsNorm> norm;
  std::vector<Linear> parts;
  Combine combine = Combine::concatenate;
  std::optional<Stretch> second;  // in the place of a gate's second part
  std::optional<Routing> routing;
  float soft_cap = 0;  // unless zero, results become soft_cap * tanh(result / soft_cap)
  bool adds_to_output = false;
  Value output = 0;

  [[nodiscard]] uint32_t rows() const;  // of the result of one expert
  [[nodiscard]] bool fans(Fan fan) const { return routing && routing->fan == fan; }
  [[nodiscard]] bool pairs_parts() const { return combine != Combine::concatenate && !second; }
};

// A branch that is normed before it joins the stream: output = scale * (output + norm(sum of the terms)).
// Where the norm has fewer gains than the output has values, it takes each stretch of that length, a multiple of 32.
struct Residual {
  struct Term {
    Value value = 0;
    std::optional<RmsNorm> norm;
  };

  std::vector<Term> terms;  // one without a norm, or two with
  RmsNorm norm;
  float scale = 1;
  Value output = 0;
};

// Turns pair i of a head by position * frequencies[i] radians. Values past the pairs stay as they are.
struct Rope {
  std::vector<double> frequencies;
  bool pairs_across_halves = false;  // pair i is (i, i + pairs), not (2i, 2i + 1)
  float magnitude = 1;
};

struct HeadNorms {
  std::vector<float> query_gains;
  std::vector<float> key_gains;  // empty where the step has no keys
  float epsilon = 0;
  bool norms_values = false;  // with no gains
};

// Each is f16, q8_0 or q4_0. See cache_layout.h.
struct CacheFormats {
  gguf::Format keys = gguf::Format::f16;
  gguf::Format values = gguf::Format::f16;
};

// The first position that a column sees. A window of zero is none.
inline uint32_t window_start(uint32_t window, uint32_t position) {
  return window != 0 && position >= window ? position + 1 - window : 0;
}

// Causal attention. The input is all query heads, then key heads, then value heads. Queries and keys are normed
// and turned; keys and values join this step's cache.
struct Attention {
  Value input = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  bool keys_are_values = false;  // the input has no value heads: values are the keys as they come in

  // An earlier step with the same KV heads, window and formats. This one then reads its cache, and has only queries.
  std::optional<size_t> cache_of;
  CacheFormats formats;

  std::optional<HeadNorms> norms;
  Rope rope;
  float score_scale = 1;
  float soft_cap = 0;        // of the scores, as in a projection
  uint32_t window = 0;       // unless zero, a column sees this many positions, its own included
  std::vector<float> sinks;  // for each head, one more score, whose value is zero; empty for none
  Value output = 0;

  [[nodiscard]] uint32_t window_start(uint32_t position) const { return steps::window_start(window, position); }
  [[nodiscard]] uint32_t input_heads() const { return heads + (cache_of ? 0 : keys_are_values ? 1 : 2) * kv_heads; }
};

inline constexpr uint32_t kHeadSizeMultiple = 8;
inline constexpr uint32_t kLargestHeadSize = 512;

struct Step {
  std::string name;  // the same in every layer
  std::variant<Embedding, Projection, Residual, Attention> operation;
  std::optional<uint32_t> layer;  // the head counts as one more; none before the first

  [[nodiscard]] Value output() const {
    return std::visit([](const auto& kind) { return kind.output; }, operation);
  }

  [[nodiscard]] std::vector<const Matrix*> matrices() const;

  // Whether it needs the value, as it was before the step, other than as a projection's input.
  [[nodiscard]] bool reads_plain(Value value) const;
};

struct Model {
  std::vector<uint32_t> widths;
  std::vector<Step> steps;  // the last one's output is the logits

  // Steps from here on write to no cache, so they run only for the columns whose result is wanted. A start at
  // the residual stream lets the steps before it run the same programs as in other layers.
  size_t tail = 0;

  uint32_t trained_context = 0;

  // Told of each range of weights that a backend has copied, so that they are not held twice.
  std::function<void(Bytes)> release = [](Bytes) {};

  [[nodiscard]] uint32_t vocabulary() const { return widths[steps.back().output()]; }

  // The values that steps from `first` up to `end` take over from earlier ones.
  [[nodiscard]] std::vector<Value> values_taken_over(size_t first, size_t end) const;

  [[nodiscard]] uint32_t widest_window() const;  // zero if no step has one
};

}  // namespace clove::steps
