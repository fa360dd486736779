#pragma once

#include <memory>

#include "gguf/metadata.h"
#include "text/scheme.h"
#include "text/vocabulary.h"

namespace clove::text {

// SentencePiece's BPE with byte fallback, which GGUF calls "llama". `vocabulary` must outlive it.
std::unique_ptr<Scheme> make_sentence_piece(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace clove::text
