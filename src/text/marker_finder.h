#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "text/vocabulary.h"

namespace clove::text {

// A stretch of text that is one special token.
struct Marker {
  size_t begin;
  size_t end;
  Token token;
};

// Finds the special tokens that a text spells out. `vocabulary` must outlive it.
class MarkerFinder {
 public:
  MarkerFinder(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

  // In the text's order. Of two that overlap, the longer counts, and then the earlier. User-defined tokens are always
  // found, control tokens only if `with_control`.
  [[nodiscard]] std::vector<Marker> find(std::string_view text, bool with_control) const;

 private:
  using ByteSet = std::bitset<256>;

  // What the markers of one length start and end with: a filter that spares most look-ups.
  struct Edges {
    ByteSet first;
    ByteSet last;
  };

  [[nodiscard]] bool is_marker(Token token, bool with_control) const;
  void swallow_spaces(std::string_view text, std::vector<Marker>& markers) const;

  const Vocabulary& vocabulary_;
  bool swallows_spaces_;
  ByteSet first_bytes_;
  std::map<size_t, Edges, std::greater<>> edges_by_length_;
};

}  // namespace clove::text
