#pragma once

#include "models/model_file.h"

namespace clove::models {

steps::Model build_gemma4(ModelFile& file);

}  // namespace clove::models
