#include "engine/ngram_source.h"

#include <algorithm>
#include <utility>

namespace clove::engine {
namespace {

// These bound the time for a token, whatever the text.
constexpr uint32_t kLongestMatch = 32;
constexpr uint32_t kMostCandidates = 64;

uint32_t length_of_match(Tokens text, uint32_t place) {
  uint32_t length = 0;
  while (length < std::min(place, kLongestMatch) && text[place - 1 - length] == text[text.size() - 1 - length])
    ++length;
  return length;
}

}  // namespace

void NgramSource::start(Tokens /*text*/, const Progress& /*progress*/) { *this = {}; }

// Of equal matches, the one being followed wins, and then the latest.
uint32_t NgramSource::evidence(Tokens text) {
  if (earlier_.size() > text.size()) return match_length_;
  if (match_ != 0) match_ += text.size() + 1 - earlier_.size();
  for (auto place = static_cast<uint32_t>(earlier_.size()); place <= text.size(); ++place) {
    const uint64_t pair = static_cast<uint64_t>(text[place - 2]) << 32 | static_cast<uint32_t>(text[place - 1]);
    earlier_.push_back(std::exchange(latest_[pair], place));
  }
  match_length_ = length_of_match(text, match_);
  uint32_t candidate = earlier_.back();
  for (uint32_t i = 0; i < kMostCandidates && candidate != 0 && match_length_ < kLongestMatch; ++i) {
    if (const uint32_t length = length_of_match(text, candidate); length > match_length_) {
      match_ = candidate;
      match_length_ = length;
    }
    candidate = earlier_[candidate];
  }
  return match_length_;
}

// A match may run into its own draft, which then repeats.
std::vector<Token> NgramSource::draft(Tokens text, size_t count) {
  const Tokens following = text.subspan(match_);
  std::vector<Token> tokens;
  while (tokens.size() < count) tokens.push_back(following[tokens.size() % following.size()]);
  return tokens;
}

}  // namespace clove::engine
