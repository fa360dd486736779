#include "convert/vocabulary.h"

#include "base/error.h"

namespace clove::convert {

Vocabulary::Vocabulary(size_t size) {
  constexpr float kUnusedScore = -1e9F;
  tokens.reserve(size);
  for (size_t id = 0; id < size; ++id) tokens.push_back({fmt::format("[PAD{}]", id), kUnusedScore, TokenKind::unused});
}

Token& Vocabulary::at(int64_t id) {
  if (id >= std::ssize(tokens)) {
    fail("the tokenizer has token {}, and config.json has a vocab_size of {}: use this model's own tokenizer", id,
         tokens.size());
  }
  return tokens[id];
}

void refuse_tokenizer(std::string_view what) {
  fail("the tokenizer has {}, which Clove cannot convert: use a GGUF release of the model", what);
}

}  // namespace clove::convert
