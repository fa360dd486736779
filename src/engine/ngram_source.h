// Drafts what followed the longest earlier match of the text's end.
#pragma once

#include <unordered_map>

#include "engine/draft_source.h"

namespace clove::engine {

class NgramSource final : public DraftSource {
 public:
  void start(Tokens text, const Progress& progress) override;
  [[nodiscard]] bool is_free() const override { return true; }
  uint32_t evidence(Tokens text) override;
  std::vector<Token> draft(Tokens text, size_t count) override;

 private:
  // A place is a length of the text, and zero is none. Places that end in the same two tokens form a chain.
  std::unordered_map<uint64_t, uint32_t> latest_;
  std::vector<uint32_t> earlier_ = {0, 0};

  uint32_t match_ = 0;
  uint32_t match_length_ = 0;
};

}  // namespace clove::engine
