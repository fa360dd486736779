#pragma once

#include <optional>
#include <vector>

#include "gguf/metadata.h"
#include "text/scheme.h"
#include "text/vocabulary.h"

namespace clove::text {

struct TokenRoles {
  std::optional<Token> opening;   // the BOS, if texts get one
  std::optional<Token> closing;   // the EOS, if texts get one
  std::vector<Token> ends;        // in rising order
  std::vector<Token> suppressed;  // in rising order
};

// Files name only some of their special tokens, and give others the wrong kind. So the rest are known by their
// spelling, as llama.cpp knows them, and their kinds in `vocabulary` are put right.
TokenRoles assign_roles(const gguf::Metadata& metadata, const SchemeDefaults& defaults, Vocabulary& vocabulary);

}  // namespace clove::text
