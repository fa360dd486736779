#pragma once

#include <string>

#include "engine/settings.h"
#include "flags.h"

namespace clove::app {

// The flags that say what runs where.
struct PlacementFlags {
  // All but -ngl and --n-cpu-moe, which `bench` takes as lists.
  void declare(Flags& flags);
  void declare_layers(Flags& flags);

  // A UsageError for a bad value.
  void apply(engine::Settings& settings) const;

  std::string device = "auto";
  std::string device_memory;
  std::string route;
  std::string gpu_layers = "auto";
  int cpu_expert_layers = 0;
  bool cpu_experts = false;
};

// None for as many as fit.
std::optional<uint32_t> parse_layers(std::string_view flag, const std::string& text);

// Bytes, or with K, M or G, their powers of 1024. Zero for no text.
uint64_t parse_size(std::string_view flag, const std::string& text);

}  // namespace clove::app
