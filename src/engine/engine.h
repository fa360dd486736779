// A model on a device, and the cache pages that its sequences share.
#pragma once

#include "base/callbacks.h"
#include "engine/loading.h"
#include "engine/number_pool.h"
#include "engine/settings.h"
#include "gguf/file.h"
#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::engine {

// An Error unless `tokens` tokens fit a context of `context`.
void require_context(size_t tokens, uint32_t context);

// The file's steps, with the settings' cache types. `file` must outlive them.
steps::Model model_for(const gguf::File& file, const Settings& settings);

class Engine {
 public:
  // `file` must outlive the engine. A job that needs `least_context` tokens and cannot have them is refused before
  // any weights load.
  Engine(const gguf::File& file, const Settings& settings, size_t least_context, const Progress& progress);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  [[nodiscard]] const steps::Model& model() const { return model_; }
  [[nodiscard]] steps::Backend& backend() const { return *loaded_.backend; }
  [[nodiscard]] uint64_t planned_device_memory() const { return loaded_.planned_device_memory; }

 private:
  friend class Sequence;

  steps::Model model_;
  Loaded loaded_;
  NumberPool sequences_;
  NumberPool whole_pages_;
  NumberPool windowed_pages_;
};

}  // namespace clove::engine
