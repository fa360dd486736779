#include "text/piece_spelling.h"

namespace clove::text {

void spell_spaces(std::string_view text, std::string& spelled) {
  for (const char& byte : text) spelled += byte == ' ' ? kSpelledSpace : std::string_view(&byte, 1);
}

void restore_spaces(std::string_view spelled, std::string& text) {
  while (!spelled.empty()) {
    const bool space = spelled.starts_with(kSpelledSpace);
    text += space ? ' ' : spelled.front();
    spelled.remove_prefix(space ? kSpelledSpace.size() : 1);
  }
}

ByteFallback::ByteFallback(const Vocabulary& vocabulary, std::optional<Token> last_resort) : vocabulary_(vocabulary) {
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    std::optional token = vocabulary.find(fmt::format("<0x{:02X}>", byte));
    if (!token) token = vocabulary.find(std::string(1, static_cast<char>(byte)));
    byte_tokens_[byte] = token ? token : last_resort;
  }
}

void ByteFallback::encode(std::string_view part, std::vector<Token>& tokens) const {
  if (const std::optional token = vocabulary_.find(part)) return tokens.push_back(*token);
  for (const char byte : part) {
    if (const std::optional token = byte_tokens_[static_cast<uint8_t>(byte)]) tokens.push_back(*token);
  }
}

}  // namespace clove::text
