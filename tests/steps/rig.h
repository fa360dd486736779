// Runs a few steps on a device, and compares the result with their plain references.
// Each processor's test program takes this folder's tests. docs/testing.md lists the environment variables that choose
// the device and the cases.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <vector>

#include "steps/backend.h"
#include "steps/random_weights.h"
#include "steps/reference.h"
#include "support/helpers.h"

namespace clove::test {

using steps::RandomWeights;

using Rows = std::vector<steps::reference::Vector>;

// Errors as a share of the expected values' root mean square.
inline constexpr double kFloatNoise = 2e-6;   // f32 sums of a few thousand terms
inline constexpr double kHalfNoise = 3e-4;    // one rounding to 11 bits
inline constexpr double kInt8Noise = 8e-3;    // steps of 1/127 of a block's largest value
inline constexpr double kBfloatNoise = 5e-3;  // activations, scales, offsets and weights, each rounded to 8 bits

// An environment variable.
std::string setting(const char* name, const char* otherwise);
bool full_tests();

// Limits that a test can lower, where the processor has them. Zero leaves one as it is.
struct RigOptions {
  steps::Capacity capacity = {.context = 128, .micro_batch = 128};
  uint64_t largest_buffer = 0;
  uint32_t largest_group = 0;
  uint32_t compute_units = 0;
  uint32_t unsplit_values = 0;
};

// What the processor under test rounds, beyond activations and the cache.
struct Rounding {
  bool on_matrix_units = false;
  bool int8_queries = false;  // when it decodes with quantized keys
};

// Each test program defines these two.
using Opener = std::function<std::unique_ptr<steps::Backend>(const steps::Model&)>;
Opener opener(const RigOptions& limits);
Rounding rounding();

// The errors' root mean square is within `noise`, and none is over eight times that. Rounding grows with a column's
// own size, so in one that is larger than the others, that counts for the second limit. A NaN fails.
testing::AssertionResult is_close(const Rows& actual, const Rows& expected, double noise);

// Tokens 0 to count - 1 at consecutive positions.
std::vector<steps::Column> consecutive(size_t count, uint32_t first_position = 0, uint32_t sequence = 0);

// A model whose first step looks up token i as row i of `inputs`.
steps::Model model_reading(const steps::Matrix& inputs);

// Adds a step that writes a new value, and reads the last step's.
template <typename Operation>
void append(steps::Model& model, Operation operation, uint32_t width) {
  operation.input = model.steps.back().output();
  operation.output = model.widths.size();
  model.widths.push_back(width);
  model.steps.push_back({"tested", std::move(operation)});
  model.tail = model.steps.size();
}

class Rig {
 public:
  // Maps the pages of all sequences, in an order that differs from their positions'.
  Rig(steps::Model model, const Opener& open);
  explicit Rig(steps::Model model, const RigOptions& options = {}) : Rig(std::move(model), opener(options)) {}

  [[nodiscard]] steps::Backend& backend() const { return *backend_; }
  [[nodiscard]] steps::reference::Cache& reference_cache(size_t step) { return caches_[{step, 0}]; }

  // The last step's output, from `batch` columns at a time.
  Rows run(steps::Role role, std::span<const steps::Column> columns, size_t batch = SIZE_MAX);
  Rows expected(std::span<const steps::Column> columns);

  testing::AssertionResult agrees(steps::Role role, std::span<const steps::Column> columns, double noise) {
    return is_close(run(role, columns), expected(columns), noise);
  }

 private:
  steps::Model model_;
  std::unique_ptr<steps::Backend> backend_;
  std::map<std::pair<size_t, uint32_t>, steps::reference::Cache> caches_;  // by step and sequence
};

}  // namespace clove::test
