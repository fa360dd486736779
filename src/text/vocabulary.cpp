#include "text/vocabulary.h"

#include <limits>
#include <string>

namespace clove::text {
namespace {

std::vector<std::string_view> read_spellings(const gguf::Metadata& metadata) {
  std::vector spellings = metadata.list<std::string_view>("tokenizer.ggml.tokens");
  if (spellings.empty() || spellings.size() > std::numeric_limits<Token>::max()) {
    fail_corrupt("tokenizer.ggml.tokens has {} tokens", spellings.size());
  }
  return spellings;
}

}  // namespace

Vocabulary::Vocabulary(const gguf::Metadata& metadata) : spellings_(read_spellings(metadata)) {
  constexpr auto kFirst = static_cast<int64_t>(TokenKind::normal);
  constexpr auto kLast = static_cast<int64_t>(TokenKind::byte);
  for (const int64_t kind : per_token(metadata, "tokenizer.ggml.token_type", kFirst)) {
    kinds_.push_back(kind >= kFirst && kind <= kLast ? static_cast<TokenKind>(kind) : TokenKind::unused);
  }
}

std::optional<Token> Vocabulary::named_token(const gguf::Metadata& metadata, std::string_view role) const {
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const std::optional id = metadata.find<int64_t>(key);
  if (!id) return std::nullopt;
  if (!contains(*id)) fail_corrupt("{} is {}, but there are {} tokens", key, *id, size());
  return static_cast<Token>(*id);
}

}  // namespace clove::text
