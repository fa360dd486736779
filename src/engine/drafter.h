// Guesses how a reply goes on, so that one batch can confirm several tokens. No guess changes the reply.
#pragma once

#include <span>
#include <vector>

#include "steps/backend.h"

namespace clove::engine {

using steps::Token;
using Tokens = std::span<const Token>;

inline constexpr size_t kLongestDraft = steps::kWidestDecode - 1;

// From one start() to the next, the text only grows.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual void start(Tokens text, const Progress& progress) = 0;

  // Whether it is likely to draft once the text has one more token, so that no batch should be queued ahead.
  virtual bool expects_to_draft(Tokens text) = 0;

  // Up to `most` tokens of the model's vocabulary.
  virtual std::vector<Token> draft(Tokens text, size_t most) = 0;

  // Of each batch after the prompt's, with or without a draft.
  virtual void note_batch(size_t drafted, size_t accepted, double seconds) = 0;
};

}  // namespace clove::engine
