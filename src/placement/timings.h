// Short timings of a part of the model on both sides.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "placement/placement.h"

namespace clove::placement {

// Of one decode attention step without a window, in seconds.
struct AttentionTimings {
  BySide<double> per_position;
  double crossing = 0;  // what it costs at no depth to run it on the other side from its neighbours, transfers included
};

struct Timings {
  BySide<double> prefill;  // seconds for a token, in the first layers
  BySide<double> decode;
  std::map<uint32_t, AttentionTimings> attention;  // by head size
};

// The model and the placement outlive the backend.
using Opener =
    std::function<std::unique_ptr<steps::Backend>(const steps::Model&, const Placement&, const steps::Capacity&)>;

Timings measure(const steps::Model& model, const Opener& open);

}  // namespace clove::placement
