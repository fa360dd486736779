// The fields of a Tuning by name, as flags, files and the tuner take them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opencl/tuning.h"

namespace clove::opencl {

// What a knob makes faster or slower.
enum class Workload { none, decode, deep_decode, prefill };

struct Knob {
  std::string_view name;
  uint32_t& (*field)(Tuning&);
  std::vector<uint32_t> values;  // all that it may take, in order
  Workload workload;
  bool leads_next = false;  // it may gain only if the next knob moves with it

  [[nodiscard]] uint32_t of(Tuning tuning) const { return field(tuning); }
};

// Those that matter most come first.
std::span<const Knob> knobs();

// `changes` is "name=value,name=value". An Error names one that is not a knob's, or a value that it cannot take.
Tuning with_changes(Tuning tuning, std::string_view changes);

// The changes that lead from one to the other.
std::string changes_between(const Tuning& from, const Tuning& to);

}  // namespace clove::opencl
