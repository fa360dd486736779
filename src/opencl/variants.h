// The forms that a step's kernels can take, from the fastest to the plainest, and which of them each step has now.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "opencl/supply.h"
#include "opencl/tuning.h"
#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::opencl {

struct Variant {
  std::string name;
  DeviceProfile profile;
  Tuning tuning;
  bool takes_supplied = false;  // a vendor's multiplies, where there are any
};

// In each role, steps of one name move together, since their kernels are alike, and so do all steps with experts, which
// share a sort. The count of steps stands for sampling.
class Variants {
 public:
  Variants(const steps::Model& model, const DeviceProfile& profile, const Tuning& tuning, const Supply& supply);

  [[nodiscard]] const Supply& supply() const { return supply_; }

  [[nodiscard]] const Variant& first() const { return ladder_.front(); }
  [[nodiscard]] const Variant& of(size_t step, steps::Role role) const;

  // False if the step has the last one already.
  bool step_down(size_t step, steps::Role role);

  // Keeps the variant, with groups of half this size at most. False if they cannot be that small.
  bool halve_groups(size_t step, steps::Role role, uint32_t too_large);

 private:
  using Kin = std::pair<std::string, steps::Role>;
  struct Moved {
    size_t rung = 0;
    Variant variant;
  };

  [[nodiscard]] Kin kin_of(size_t step, steps::Role role) const;
  Moved& moved(size_t step, steps::Role role);

  const steps::Model& model_;
  const Supply& supply_;
  std::vector<Variant> ladder_;
  std::map<Kin, Moved> moved_;
};

}  // namespace clove::opencl
