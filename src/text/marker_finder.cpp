#include "text/marker_finder.h"

#include <algorithm>
#include <cctype>
#include <string>

namespace clove::text {
namespace {

// Phi-3's markers take the white space after them. GGUF has no key for that, so the model's name has to tell.
bool is_phi3(const gguf::Metadata& metadata) {
  std::string name(metadata.find<std::string_view>("general.name").value_or(""));
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return name.contains("phi-3") || name.contains("phi3");
}

}  // namespace

MarkerFinder::MarkerFinder(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), swallows_spaces_(is_phi3(metadata)) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view spelling = vocabulary.spelling(token);
    if (!is_marker(token, true) || spelling.empty()) continue;
    Edges& edges = edges_by_length_[spelling.size()];
    edges.first.set(static_cast<uint8_t>(spelling.front()));
    edges.last.set(static_cast<uint8_t>(spelling.back()));
    first_bytes_ |= edges.first;
  }
}

std::vector<Marker> MarkerFinder::find(std::string_view text, bool with_control) const {
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(text[at]); };
  std::vector<size_t> starts;
  for (size_t at = 0; at < text.size(); ++at) {
    if (first_bytes_[byte(at)]) starts.push_back(at);
  }

  std::vector<Marker> markers;
  std::vector<bool> taken(text.size());
  for (const auto& [length, edges] : edges_by_length_) {
    for (const size_t begin : starts) {
      const size_t last = begin + length - 1;
      if (last >= text.size()) break;
      // Whatever is taken is no shorter than this, so it cannot lie strictly inside.
      if (!edges.first[byte(begin)] || !edges.last[byte(last)] || taken[begin] || taken[last]) continue;
      const std::optional token = vocabulary_.find(text.substr(begin, length));
      if (!token || !is_marker(*token, with_control)) continue;
      markers.push_back({begin, last + 1, *token});
      for (size_t at = begin; at <= last; ++at) taken[at] = true;
    }
  }
  std::ranges::sort(markers, {}, &Marker::begin);
  if (swallows_spaces_) swallow_spaces(text, markers);
  return markers;
}

bool MarkerFinder::is_marker(Token token, bool with_control) const {
  const TokenKind kind = vocabulary_.kind(token);
  return kind == TokenKind::user_defined ||
         (with_control && (kind == TokenKind::control || kind == TokenKind::unknown));
}

void MarkerFinder::swallow_spaces(std::string_view text, std::vector<Marker>& markers) const {
  for (size_t index = 0; index < markers.size(); ++index) {
    Marker& marker = markers[index];
    const std::string_view spelling = vocabulary_.spelling(marker.token);
    if (spelling == "<unk>" || spelling == "<s>" || spelling == "<|endoftext|>") continue;
    const size_t limit = index + 1 < markers.size() ? markers[index + 1].begin : text.size();
    marker.end = std::min(limit, text.substr(0, limit).find_first_not_of(" \t\n\v\f\r", marker.end));
  }
}

}  // namespace clove::text
