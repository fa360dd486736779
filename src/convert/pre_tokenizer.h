// How tokenizer.json prepares text, in GGUF's terms. What has no exact counterpart is an Error, never a guess.
#pragma once

#include <string_view>
#include <vector>

#include "convert/json.h"

namespace clove::convert {

// The value of tokenizer.ggml.pre for a byte-level tokenizer.
std::string_view identify_pre_tokenizer(const Json& tokenizer);

// Whether a SentencePiece tokenizer puts a space before the text.
bool adds_space_prefix(const Json& tokenizer);

// The steps of a normalizer, pre-tokenizer or post-processor: those under `list_key` for a Sequence, or else itself.
std::vector<Json> steps_of(const Json& stage, std::string_view list_key);

}  // namespace clove::convert
