#pragma once

#include "gguf/file.h"
#include "steps/steps.h"

namespace clove::models {

// The steps of the model in `file`, which must outlive them.
steps::Model build_model(const gguf::File& file);

}  // namespace clove::models
