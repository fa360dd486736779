#pragma once

#include <memory>

#include "steps/processor.h"

namespace clove::cpu {

struct Options {
  uint32_t threads = 0;        // 0 for one on each core
  size_t instruction_set = 0;  // among instruction_sets()
  std::vector<bool> streamed;  // for each step, whether its weights are read from the file each time; empty for none
  steps::StripTable lent;      // weights that another processor holds in the host's memory
  bool times_steps = false;
};

// Those that this machine has, the best first.
std::vector<std::string_view> instruction_sets();

// Such as "CPU (AVX2, 8 threads)".
std::string describe(const Options& options);

// `model` must outlive it. It packs the weights of the steps marked in `runs` at once, and any others when they are
// first prepared.
std::unique_ptr<steps::Processor> open(const steps::Model& model, uint32_t sequences, const std::vector<bool>& runs,
                                       Options options, const Progress& progress);

}  // namespace clove::cpu
