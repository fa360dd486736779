// What a device's limits allow of a model, before anything is loaded.
#pragma once

#include "opencl/profile.h"
#include "opencl/tuning.h"
#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::opencl {

// What was asked for, or less where buffers allow no more.
steps::Capacity settle(const steps::Model& model, steps::Capacity asked, const DeviceProfile& profile,
                       const Tuning& tuning);

// An upper estimate of the device memory that is neither packed weights nor cache pages.
uint64_t working_bytes(const steps::Model& model, const steps::Capacity& capacity, const DeviceProfile& profile);

}  // namespace clove::opencl
