#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>

#include "text/scheme.h"
#include "text/utf8.h"

namespace clove::text {

// Finds words for a scheme that has none of its own, by cutting between two characters wherever nothing could join
// them. The ids stay the same, and short words are quick to merge and come again.
class WordCutter {
 public:
  // A part that ends with the byte `last` may join one that starts with `first`.
  void keep_together(char last, char first) { together_.set(index_of(last, first)); }

  void split(std::string_view text, const WordSink& sink) const {
    size_t begin = 0;
    for (size_t at = 0; at < text.size();) {
      at += announced_length(text[at]);
      if (at < text.size() && together_[index_of(text[at - 1], text[at])]) continue;
      sink(text.substr(begin, at - begin));
      begin = at;
    }
  }

 private:
  static size_t index_of(char last, char first) {
    return size_t{static_cast<uint8_t>(last)} << 8U | static_cast<uint8_t>(first);
  }

  std::bitset<1U << 16U> together_;
};

}  // namespace clove::text
