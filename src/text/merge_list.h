#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gguf/metadata.h"
#include "text/string_index.h"
#include "text/vocabulary.h"

namespace clove::text {

// The pairs that a BPE vocabulary joins, by rank. Each is spelled "left right".
class MergeList {
 public:
  explicit MergeList(const gguf::Metadata& metadata)
      : merges_(metadata.list<std::string_view>("tokenizer.ggml.merges")) {
    if (merges_.size() == 0) fail_corrupt("tokenizer.ggml.merges is missing");
  }

  [[nodiscard]] size_t size() const { return merges_.size(); }
  [[nodiscard]] std::string_view operator[](size_t rank) const { return merges_[rank]; }

  // A `rank_of` for PairMerger. Its calls share a buffer, so each thread needs its own.
  class Ranker {
   public:
    explicit Ranker(const MergeList& list) : merges_(list.merges_) {}

    std::optional<int32_t> operator()(std::string_view left, std::string_view right) const {
      return merges_.find(buffer_.assign(left).append(1, ' ').append(right));
    }

   private:
    const StringIndex& merges_;
    mutable std::string buffer_;
  };

 private:
  StringIndex merges_;
};

}  // namespace clove::text
