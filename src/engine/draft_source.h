// Where drafts come from. A Speculator decides how far to trust each source.
#pragma once

#include "engine/drafter.h"

namespace clove::engine {

// From one start() to the next, the text only grows.
class DraftSource {
 public:
  virtual ~DraftSource() = default;

  virtual void start(Tokens /*text*/, const Progress& /*progress*/) {}

  // Whether a guess costs next to nothing, so that it can be marked against every token.
  [[nodiscard]] virtual bool is_free() const { return false; }

  // How strong a guess would be, as a length of matched text. With zero there is none. It must be quick.
  virtual uint32_t evidence(Tokens /*text*/) { return kUsualEvidence; }

  // Right after evidence() on the same text: up to `count` tokens.
  virtual std::vector<Token> draft(Tokens text, size_t count) = 0;

 protected:
  static constexpr uint32_t kUsualEvidence = 8;
};

}  // namespace clove::engine
