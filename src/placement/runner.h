#pragma once

#include "placement/handover.h"

namespace clove::placement {

// The backend that runs `model`, which must outlive it, as it is placed. The CPU's side is destroyed first, so it may
// borrow from the GPU's.
std::unique_ptr<steps::Backend> make_backend(const steps::Model& model, Placement placement,
                                             const steps::Capacity& capacity, Processors processors, Log log);

}  // namespace clove::placement
