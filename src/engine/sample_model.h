#pragma once

#include "steps/random_weights.h"
#include "steps/steps.h"

namespace clove::engine {

// A small model with each format of weights, each type of cache and each kind of step. `random` holds its weights.
steps::Model sample_model(steps::RandomWeights& random);

}  // namespace clove::engine
