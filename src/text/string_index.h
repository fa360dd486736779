#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace clove::text {

// A fixed list of strings that also finds a string's position. The hash table is flat, because allocating a node for
// each of 150,000 tokens and as many merges would be most of a tokenizer's loading time.
class StringIndex {
 public:
  explicit StringIndex(std::vector<std::string_view> strings)
      : strings_(std::move(strings)), slots_(std::bit_ceil(2 * strings_.size() + 1)) {
    for (size_t position = 0; position < strings_.size(); ++position) {
      const uint32_t hash = hash_of(strings_[position]);
      Slot& slot = slots_[probe(strings_[position], hash)];
      if (slot.position == kFree) slot = {hash, static_cast<int32_t>(position)};
    }
  }

  // The first position of `string`.
  [[nodiscard]] std::optional<int32_t> find(std::string_view string) const {
    const int32_t position = slots_[probe(string, hash_of(string))].position;
    return position == kFree ? std::nullopt : std::optional(position);
  }

  [[nodiscard]] std::string_view operator[](size_t position) const { return strings_[position]; }
  [[nodiscard]] size_t size() const { return strings_.size(); }

 private:
  static constexpr int32_t kFree = -1;

  struct Slot {
    uint32_t hash = 0;
    int32_t position = kFree;
  };

  static uint32_t hash_of(std::string_view string) { return std::hash<std::string_view>()(string); }

  // The slot that holds `string`, or else the free one where it belongs.
  [[nodiscard]] size_t probe(std::string_view string, uint32_t hash) const {
    for (size_t step = hash;; ++step) {
      const size_t at = step & (slots_.size() - 1);
      const Slot& slot = slots_[at];
      if (slot.position == kFree || (slot.hash == hash && strings_[slot.position] == string)) return at;
    }
  }

  std::vector<std::string_view> strings_;
  std::vector<Slot> slots_;
};

}  // namespace clove::text
