// Runs a few steps on a device, and compares the result with their plain references.
// docs/testing.md lists the environment variables that choose the device and the cases.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "opencl/backend.h"
#include "steps/reference.h"
#include "support/helpers.h"
#include "support/random_weights.h"

namespace clove::test {

using Rows = std::vector<steps::reference::Vector>;

// Errors as a share of the expected values' root mean square.
inline constexpr double kFloatNoise = 2e-6;   // f32 sums of a few thousand terms
inline constexpr double kHalfNoise = 3e-4;    // one rounding to 11 bits
inline constexpr double kInt8Noise = 8e-3;    // steps of 1/127 of a block's largest value
inline constexpr double kBfloatNoise = 5e-3;  // activations, scales, offsets and weights, each rounded to 8 bits

bool full_tests();
opencl::BackendOptions test_options();

// The errors' root mean square is within `noise`, and none is over eight times that. A NaN fails.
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
  explicit Rig(steps::Model model, const opencl::BackendOptions& options = test_options());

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

// Whether the stand-ins for matrix units are asked for.
bool has_matrix_stand_ins();

// Puts another function in the place of one of the driver's while it lasts.
template <auto kFunction>
class Replaced {
 public:
  using Function = std::remove_reference_t<decltype(opencl::api().*kFunction)>;

  explicit Replaced(Function replacement) : previous_(std::exchange(opencl::api().*kFunction, replacement)) {}
  ~Replaced() { opencl::api().*kFunction = previous_; }
  Replaced(const Replaced&) = delete;
  Replaced& operator=(const Replaced&) = delete;

 private:
  Function previous_;
};

}  // namespace clove::test
