#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "convert/json.h"
#include "text/vocabulary.h"

namespace clove::convert {

using text::TokenKind;  // its numbers are those of GGUF and of SentencePiece

struct Token {
  std::string text;
  float score = 0;
  TokenKind type = TokenKind::normal;
};

// A tokenizer in GGUF's terms, whichever file it came from.
struct Vocabulary {
  // `size` unused tokens: a model may have more rows than its tokenizer has tokens.
  explicit Vocabulary(size_t size);

  // An id that the model has no row for is an Error.
  Token& at(int64_t id);

  [[nodiscard]] bool is_sentencepiece() const { return pre_tokenizer.empty(); }

  std::vector<Token> tokens;
  std::string_view pre_tokenizer;   // byte-level BPE only
  std::vector<std::string> merges;  // byte-level BPE only
  bool add_space_prefix = false;    // SentencePiece only
};

inline constexpr std::string_view kSpaceMark = "\xE2\x96\x81";  // U+2581, SentencePiece's space

// Whether tokenizer.json describes a SentencePiece tokenizer, rather than a byte-level one.
bool describes_sentencepiece(const Json& tokenizer);

// Each reads one file, leaving out added tokens. A tokenizer that GGUF cannot express exactly is an Error.
Vocabulary read_tokenizer_json(const Json& tokenizer, size_t size);
Vocabulary read_tokenizer_model(const std::filesystem::path& path, size_t size);

[[noreturn]] void refuse_tokenizer(std::string_view what);

}  // namespace clove::convert
