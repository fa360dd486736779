#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "gguf/metadata.h"
#include "text/scheme.h"
#include "text/vocabulary.h"

namespace clove::text {

// GPT-2's byte-level BPE, which GGUF calls "gpt2". `vocabulary` must outlive it.
std::unique_ptr<Scheme> make_byte_level_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

// How such a vocabulary spells `bytes`: each as one visible character, so " a" is "Ġa".
std::string spell_bytes(std::string_view bytes);

}  // namespace clove::text
