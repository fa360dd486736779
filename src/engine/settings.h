#pragma once

#include <filesystem>
#include <string>

#include "base/callbacks.h"
#include "opencl/profile.h"
#include "placement/planner.h"

namespace clove::engine {

enum class Measuring { never, unless_obvious, always };

struct Settings {
  std::string device = "auto";  // the best GPU or else the CPU; or "cpu", "opencl" or "opencl:N"
  opencl::Features features = opencl::Features::native;
  uint64_t max_buffer = 0;           // 0 for the device's limit
  uint64_t device_memory = 0;        // 0 for most of what the device has
  uint64_t device_memory_taken = 0;  // of that, by another model
  uint32_t threads = 0;              // 0 for one on each core
  placement::Wishes wishes;
  Measuring measures_routes = Measuring::never;  // to decide what the wishes leave open
  steps::Capacity capacity;  // a context of 0 is the one that the model was trained for, as far as memory allows
  steps::CacheFormats cache_formats;
  std::filesystem::path cache_folder;
  std::filesystem::path kernel_pack;  // a pack or a library; empty for none
  bool compiles = true;               // if not, a kernel that is neither in the pack nor cached is an Error
  std::string tuning;                 // changes to the device's, as "name=value,name=value"
  uint32_t first_prompt = 0;          // its tokens, if they are known, so that its kernels can be built early
  bool times_steps = false;
  Log log = ignore_log;
};

}  // namespace clove::engine
