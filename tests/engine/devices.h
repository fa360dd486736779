// Engine tests run on the CPU and on an OpenCL device.
#pragma once

#include <gmock/gmock.h>

#include "engine/sequence.h"
#include "support/tiny_model.h"

namespace clove::test {

// All of them keep their built programs in one folder, and with matrices in f32 they share most.
inline engine::Settings settings_for(const std::string& device, const steps::Capacity& capacity) {
  static const TempFolder folder;
  return {.device = device, .capacity = capacity, .cache_folder = folder.path()};
}

using OnEachDevice = testing::TestWithParam<std::string>;

inline auto each_device() { return testing::Values("cpu", "opencl"); }
inline std::string device_of(const testing::TestParamInfo<std::string>& tested) { return tested.param; }

}  // namespace clove::test
