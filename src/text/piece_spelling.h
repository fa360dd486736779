// How SentencePiece, and the vocabularies that descend from it, spell text: as it is, but with U+2581 for a space,
// and with a token such as <0x0A> for each byte of a character that has none.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace clove::text {

inline constexpr std::string_view kSpelledSpace = "\u2581";

// Both append to their last argument.
void spell_spaces(std::string_view text, std::string& spelled);
void restore_spaces(std::string_view spelled, std::string& text);

// Gives tokens to what merging leaves of a word. `vocabulary` must outlive it.
class ByteFallback {
 public:
  // A byte that has no token of any kind becomes `last_resort`, or else is dropped.
  ByteFallback(const Vocabulary& vocabulary, std::optional<Token> last_resort);

  // Appends the token of `part`, or else one for each of its bytes.
  void encode(std::string_view part, std::vector<Token>& tokens) const;

 private:
  const Vocabulary& vocabulary_;
  std::array<std::optional<Token>, 256> byte_tokens_{};
};

}  // namespace clove::text
