#pragma once

#include <string>

#include "engine/engine.h"
#include "flags.h"
#include "model_source.h"
#include "placement_flags.h"

namespace clove::app {

// The flags of every command that runs a model.
struct EngineFlags {
  // All but those below, which some commands take in their own way.
  void declare(Flags& flags);
  void declare_context(Flags& flags);
  void declare_sizes(Flags& flags);  // those that `bench` takes as lists

  // A UsageError for a value out of range.
  [[nodiscard]] engine::Settings settings() const;

  ModelSource model;
  PlacementFlags placement;
  std::string features = "native";
  std::string max_buffer;
  std::string kernel_pack;
  std::string tuning;
  std::string key_type = "f16";
  std::string value_type = "f16";
  int threads = 0;
  int context = 0;
  int micro_batch = 0;
  bool no_compile = false;
  bool verbose = false;
};

}  // namespace clove::app
