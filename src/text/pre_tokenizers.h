#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace clove::text {

// How a byte-level BPE vocabulary expects text to be cut into words.
struct PreTokenizer {
  std::vector<std::string_view> names;  // values of tokenizer.ggml.pre
  std::vector<std::string> patterns;    // see split_by_patterns
  bool whole_words = false;             // a word that is a token stays one, whatever the merges would make of it
  bool add_bos = false;                 // unless the file says otherwise
};

std::span<const PreTokenizer> pre_tokenizers();

// Null for an unknown name.
const PreTokenizer* find_pre_tokenizer(std::string_view name);

}  // namespace clove::text
