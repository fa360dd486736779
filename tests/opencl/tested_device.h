// The OpenCL device under test.
#pragma once

#include "opencl/processor.h"
#include "steps/rig.h"

namespace clove::test {

opencl::Options test_options();

// With no CPU to take over what fails.
Opener opener(const opencl::Options& options, const steps::Capacity& capacity = RigOptions().capacity);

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
