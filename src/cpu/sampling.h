#pragma once

#include <span>

#include "cpu/kernels.h"
#include "steps/backend.h"

namespace clove::cpu {

// The token that follows `history`, or kNoToken if the logits are not finite. It changes them.
steps::Token pick(const Kernels& kernels, const steps::Sampling& sampling, std::span<const steps::Token> history,
                  std::span<float> logits);

}  // namespace clove::cpu
