#pragma once

#include <cstdint>

namespace clove::text {

// An index into the vocabulary.
using Token = int32_t;

}  // namespace clove::text
