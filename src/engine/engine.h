// A model on a device, and the cache pages that its sequences share.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "base/callbacks.h"
#include "engine/number_pool.h"
#include "gguf/file.h"
#include "opencl/profile.h"
#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::engine {

struct Settings {
  std::string device = "auto";
  opencl::Features features = opencl::Features::native;
  uint64_t max_buffer = 0;   // 0 for the device's limit
  steps::Capacity capacity;  // a context of 0 is the one that the model was trained for
  steps::CacheFormats cache_formats;
  std::filesystem::path cache_folder;
  bool times_steps = false;
  Log log = ignore_log;
};

// An Error unless `tokens` tokens fit a context of `context`.
void require_context(size_t tokens, uint32_t context);

class Engine {
 public:
  // `file` must outlive the engine. A job that needs `least_context` tokens and cannot have them is refused before
  // any weights load.
  Engine(const gguf::File& file, const Settings& settings, size_t least_context, const Progress& progress);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  [[nodiscard]] const steps::Model& model() const { return model_; }
  [[nodiscard]] steps::Backend& backend() const { return *backend_; }

 private:
  friend class Sequence;

  steps::Model model_;
  std::unique_ptr<steps::Backend> backend_;
  NumberPool sequences_;
  NumberPool whole_pages_;
  NumberPool windowed_pages_;
};

}  // namespace clove::engine
