#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "text/utf8.h"

namespace clove::text {

// The loop at the heart of every scheme: start from a word's characters, and keep joining the pair of neighbours
// with the lowest rank, the leftmost among equals. It takes O(n log n), and keeps its memory from word to word.
class PairMerger {
 public:
  // `rank_of(left, right)` gives an optional number: empty for a pair that does not join. The two are adjacent views
  // of `word`. `emit(part)` receives what is left at the end, in order.
  template <typename RankOf, typename Emit>
  void merge(std::string_view word, const RankOf& rank_of, const Emit& emit) {
    const auto offer = [&](size_t left) {
      const size_t right = parts_[left].end;
      if (right == word.size()) return;
      const size_t end = parts_[right].end;
      if (const auto rank = rank_of(word.substr(left, right - left), word.substr(right, end - right))) {
        pairs_.push_back({static_cast<double>(*rank), left, end});
        std::push_heap(pairs_.begin(), pairs_.end());
      }
    };

    start_from_characters(word);
    for (size_t at = 0; at < word.size(); at = parts_[at].end) offer(at);
    while (!pairs_.empty()) {
      std::pop_heap(pairs_.begin(), pairs_.end());
      const Pair pair = pairs_.back();
      pairs_.pop_back();
      if (!join(pair)) continue;
      if (pair.begin > 0) offer(parts_[pair.begin].previous);
      offer(pair.begin);
    }
    for (size_t at = 0; at < word.size(); at = parts_[at].end) emit(word.substr(at, parts_[at].end - at));
  }

 private:
  static constexpr size_t kAbsorbed = 0;

  // A link of the list of parts, kept at the offset of the part's first byte.
  struct Part {
    size_t previous = 0;
    size_t end = kAbsorbed;
  };

  struct Pair {
    double rank;
    size_t begin;
    size_t end;

    // The heap's top is the greatest, so "less" is "joins later".
    bool operator<(const Pair& other) const { return rank != other.rank ? rank > other.rank : begin > other.begin; }
  };

  void start_from_characters(std::string_view word) {
    pairs_.clear();
    parts_.assign(word.size() + 1, {});  // one more, so that the last part has a successor to tell
    for (size_t at = 0; at < word.size(); at = parts_[at].end) {
      parts_[at].end = std::min(at + announced_length(word[at]), word.size());
      parts_[parts_[at].end].previous = at;
    }
  }

  // False if either side has been joined to something else since the pair was offered.
  bool join(const Pair& pair) {
    Part& left = parts_[pair.begin];
    if (left.end == kAbsorbed || parts_[left.end].end != pair.end) return false;
    parts_[left.end].end = kAbsorbed;
    left.end = pair.end;
    parts_[pair.end].previous = pair.begin;
    return true;
  }

  std::vector<Part> parts_;
  std::vector<Pair> pairs_;
};

}  // namespace clove::text
