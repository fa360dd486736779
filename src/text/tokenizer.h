#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "text/token.h"

namespace clove::text {

struct EncodeOptions {
  // Adds the BOS and EOS that the model asks for. Text that already starts with the BOS gets no second one.
  bool add_special = true;
  // Reads control markers such as <|im_end|> as their tokens, not as plain text.
  bool parse_special = true;
};

// Text to tokens and back, by the vocabulary of a GGUF file. It holds views of the file, which must outlive it.
// Any number of threads may use one at once.
class Tokenizer {
 public:
  explicit Tokenizer(const gguf::Metadata& metadata);
  ~Tokenizer();
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;
  Tokenizer(Tokenizer&& other) noexcept;
  Tokenizer& operator=(Tokenizer&& other) noexcept;

  [[nodiscard]] std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;

  // The bytes that a generated token prints: maybe part of a character, and nothing for a control token.
  [[nodiscard]] std::string_view piece(Token token) const;

  // The token as the vocabulary spells it, such as "<|im_end|>".
  [[nodiscard]] std::string_view spelling(Token token) const;

  [[nodiscard]] size_t size() const;

  // Empty unless the model wants a BOS added.
  [[nodiscard]] std::optional<Token> bos() const;

  // Every token that ends generation, in rising order.
  [[nodiscard]] std::span<const Token> end_tokens() const;

  // Every token that the model's publisher says must never be generated, in rising order.
  [[nodiscard]] std::span<const Token> suppressed_tokens() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace clove::text
