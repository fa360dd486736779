#pragma once

#include <memory>

#include "gguf/metadata.h"
#include "text/scheme.h"
#include "text/vocabulary.h"

namespace clove::text {

// BPE by a list of merges over SentencePiece's spelling, which GGUF calls "gemma4". `vocabulary` must outlive it.
std::unique_ptr<Scheme> make_gemma_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace clove::text
