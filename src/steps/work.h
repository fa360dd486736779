// How much a step reads and computes, for profiles.
#pragma once

#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::steps {

struct Work {
  double bytes = 0;
  double operations = 0;
};

// With experts, the bytes are those that a batch touches if it chooses at random.
Work work_of(const Projection& step, uint32_t columns);
Work work_of(const Attention& step, Role role, uint32_t columns, uint32_t deepest);

// Adds to the entry of this name, and returns its index.
size_t count_launch(std::vector<StepTime>& times, const std::string& name, Work work);

}  // namespace clove::steps
