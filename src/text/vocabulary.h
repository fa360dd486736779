#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "gguf/metadata.h"
#include "text/string_index.h"
#include "text/token.h"

namespace clove::text {

// The values are those of tokenizer.ggml.token_type.
enum class TokenKind : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

// The tokens of a file: how each is spelled, and of what kind it is.
class Vocabulary {
 public:
  explicit Vocabulary(const gguf::Metadata& metadata);

  [[nodiscard]] Token size() const { return static_cast<Token>(spellings_.size()); }
  [[nodiscard]] bool contains(int64_t id) const { return id >= 0 && id < size(); }
  [[nodiscard]] std::optional<Token> find(std::string_view spelling) const { return spellings_.find(spelling); }
  [[nodiscard]] std::string_view spelling(Token token) const { return spellings_[token]; }
  [[nodiscard]] TokenKind kind(Token token) const { return kinds_[token]; }
  void set_kind(Token token, TokenKind kind) { kinds_[token] = kind; }

  // The token whose id is the value of tokenizer.ggml.ROLE_token_id.
  [[nodiscard]] std::optional<Token> named_token(const gguf::Metadata& metadata, std::string_view role) const;

  // A list with one value for each token. An absent one reads as all `fallback`.
  template <typename T>
  [[nodiscard]] std::vector<T> per_token(const gguf::Metadata& metadata, std::string_view key, T fallback) const;

 private:
  StringIndex spellings_;
  std::vector<TokenKind> kinds_;
};

template <typename... Args>
[[noreturn]] void fail_corrupt(fmt::format_string<Args...> fault, Args&&... args) {
  fail("the model's vocabulary is corrupt ({}): download or convert the model again",
       fmt::format(fault, std::forward<Args>(args)...));
}

template <typename T>
std::vector<T> Vocabulary::per_token(const gguf::Metadata& metadata, std::string_view key, T fallback) const {
  std::vector<T> values = metadata.list<T>(key);
  if (values.empty()) values.assign(size(), fallback);
  if (std::ssize(values) != size()) fail_corrupt("{} has {} values for {} tokens", key, values.size(), size());
  return values;
}

}  // namespace clove::text
