#include "engine/draft_model_source.h"

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"

namespace clove::engine {

// The limits are llama.cpp's, so that the pairs that work there work here.
void require_same_vocabulary(const text::Tokenizer& main, const text::Tokenizer& draft) {
  constexpr size_t kMostExtraTokens = 128;
  constexpr Token kFirstCompared = 5;
  constexpr std::string_view kRemedy = "use a smaller model of the same family";
  const size_t common = std::min(main.size(), draft.size());
  if (std::max(main.size(), draft.size()) > common + kMostExtraTokens)
    fail("the draft model's vocabulary has {} tokens, and the main one's {}: {}", draft.size(), main.size(), kRemedy);
  for (Token token = kFirstCompared; token < static_cast<Token>(common); ++token) {
    if (main.spelling(token) == draft.spelling(token)) continue;
    fail("token {} is '{}' in the draft model's vocabulary, and '{}' in the main one's: {}", token,
         printable(draft.spelling(token)), printable(main.spelling(token)), kRemedy);
  }
}

DraftModelSource::DraftModelSource(Engine& draft, const Engine& main, const steps::Sampling& sampling)
    : sequence_(draft, sampling),
      context_(draft.backend().capacity().context),
      vocabulary_(static_cast<Token>(std::min(draft.model().vocabulary(), main.model().vocabulary()))) {}

std::vector<Token> DraftModelSource::take_unseen(Tokens text) {
  const size_t most = std::min<size_t>(sequence_.size(), text.size() - 1);
  while (confirmed_ < most && sequence_.tokens()[confirmed_] == known(text[confirmed_])) ++confirmed_;
  sequence_.truncate(confirmed_);
  confirmed_ = sequence_.size();
  std::vector<Token> unseen;
  for (const Token token : text.subspan(confirmed_)) unseen.push_back(known(token));
  return unseen;
}

void DraftModelSource::start(Tokens text, const Progress& progress) {
  confirmed_ = 0;
  if (evidence(text) == 0) return;
  sequence_.absorb(take_unseen(text), progress);
  sequence_.prepare(1, progress);
  sequence_.prepare(2, progress);  // the last token of an accepted draft, and the one after it
}

uint32_t DraftModelSource::evidence(Tokens text) { return text.size() + 2 <= context_ ? kUsualEvidence : 0; }

std::vector<Token> DraftModelSource::draft(Tokens text, size_t count) {
  std::vector<Token> tokens;
  const auto take = [&](Token token) {
    tokens.push_back(known(token));
    return true;
  };
  sequence_.generate(take_unseen(text), count, take, ignore_progress);
  return tokens;
}

}  // namespace clove::engine
