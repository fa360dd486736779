#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace clove::text {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

// The length that a first byte announces. A continuation byte counts as one.
constexpr size_t announced_length(char first) {
  const auto byte = static_cast<uint8_t>(first);
  if (byte < 0xC0) return 1;
  if (byte < 0xE0) return 2;
  return byte < 0xF0 ? 3 : 4;
}

struct Utf8Character {
  enum class State { whole, cut_short, invalid };
  State state;
  size_t length;  // unless whole, the bytes that one U+FFFD stands for
};

// Reads the start of a text that is not empty, by table 3-7 of the Unicode standard: overlong forms, surrogates and
// values past U+10FFFF are invalid.
constexpr Utf8Character first_character(std::string_view text) {
  using enum Utf8Character::State;
  const auto first = static_cast<uint8_t>(text.front());
  if (first < 0x80) return {whole, 1};
  if (first < 0xC2 || first > 0xF4) return {invalid, 1};
  const size_t length = announced_length(text.front());
  for (size_t at = 1; at < length; ++at) {
    if (at == text.size()) return {cut_short, at};
    const auto byte = static_cast<uint8_t>(text[at]);
    const bool out_of_range = at == 1 && ((first == 0xE0 && byte < 0xA0) || (first == 0xED && byte > 0x9F) ||
                                          (first == 0xF0 && byte < 0x90) || (first == 0xF4 && byte > 0x8F));
    if ((byte & 0xC0U) != 0x80 || out_of_range) return {invalid, at};
  }
  return {whole, length};
}

// The longest start of `text` that is valid UTF-8.
constexpr std::string_view valid_prefix(std::string_view text) {
  size_t end = 0;
  while (end < text.size()) {
    const Utf8Character next = first_character(text.substr(end));
    if (next.state != Utf8Character::State::whole) break;
    end += next.length;
  }
  return text.substr(0, end);
}

// Makes `text` valid UTF-8. As in llama.cpp's BPE, each stray byte becomes a U+FFFD of its own.
inline std::string replace_stray_bytes(std::string_view text) {
  std::string replaced;
  while (true) {
    const std::string_view valid = valid_prefix(text);
    replaced += valid;
    if (valid.size() == text.size()) return replaced;
    replaced += kReplacementCharacter;
    text.remove_prefix(valid.size() + 1);
  }
}

}  // namespace clove::text
