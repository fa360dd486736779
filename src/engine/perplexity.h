#pragma once

#include <optional>

#include "engine/sequence.h"

namespace clove::engine {

struct Perplexity {
  double value = 0;
  double standard_error = 0;
  size_t tokens = 0;  // that were scored
};

// As llama-perplexity measures it: `text` is cut into whole chunks, each starts from an empty cache with `bos` in
// place of its first token, and the second half of each is scored. `chunk_size` is 4 at least.
Perplexity measure_perplexity(Engine& engine, Tokens text, size_t chunk_size, std::optional<Token> bos,
                              const Progress& progress);

}  // namespace clove::engine
