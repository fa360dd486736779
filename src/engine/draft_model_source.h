// Drafts with a smaller model of the same vocabulary.
#pragma once

#include "engine/draft_source.h"
#include "engine/sequence.h"
#include "text/tokenizer.h"

namespace clove::engine {

// An Error unless the same ids mean the same tokens to both. One may have a few more.
void require_same_vocabulary(const text::Tokenizer& main, const text::Tokenizer& draft);

class DraftModelSource final : public DraftSource {
 public:
  // With the main model's sampling, seed included, both tend to draw the same tokens.
  DraftModelSource(Engine& draft, const Engine& main, const steps::Sampling& sampling);

  void start(Tokens text, const Progress& progress) override;
  uint32_t evidence(Tokens text) override;
  std::vector<Token> draft(Tokens text, size_t count) override;

 private:
  // Truncates the sequence to what it shares with `text`, but for its last token, and returns the rest.
  std::vector<Token> take_unseen(Tokens text);

  [[nodiscard]] Token known(Token token) const { return token < vocabulary_ ? token : 0; }

  Sequence sequence_;
  uint32_t context_;
  Token vocabulary_;        // that both models have
  uint32_t confirmed_ = 0;  // tokens of the sequence that are known to be the text's
};

}  // namespace clove::engine
