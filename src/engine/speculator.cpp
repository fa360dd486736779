#include "engine/speculator.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/clock.h"

namespace clove::engine {

Speculator::Speculator(Readiness is_ready, size_t longest_draft)
    : is_ready_(std::move(is_ready)), longest_draft_(std::min(longest_draft, kLongestDraft)) {}

Speculator::Speculator(steps::Backend& backend, size_t longest_draft)
    : Speculator(std::bind_front(&steps::Backend::prepare_aside, &backend), longest_draft) {}

void Speculator::start(Tokens text, const Progress& progress) {
  for (Source& source : sources_) {
    source.guesser->start(text, progress);
    source.evidence = source.guesser->evidence(text);
  }
  followed_ = text.size();
}

void Speculator::follow(Tokens text) {
  for (; followed_ < text.size(); ++followed_) {
    for (Source& source : sources_) {
      source.acceptance.fade();
      source.token_seconds.fade();
      if (source.guesser->is_free() && source.evidence > 0)
        source.acceptance.note(source.evidence,
                               source.guesser->draft(text.first(followed_), 1).at(0) == text[followed_]);
      source.evidence = source.guesser->evidence(text.first(followed_ + 1));
    }
  }
}

// Each accepted token is more evidence for the next. A batch that is not built yet gives way to a narrower one.
Speculator::Choice Speculator::choose(Tokens text, size_t most) {
  constexpr double kLeastGain = 1.05;
  follow(text);
  const std::optional<BatchTimes::Table> seconds = times_.table();
  if (!seconds) return {};
  for (most = std::min(most, longest_draft_); most > 0;) {
    Choice best;
    double best_speed = kLeastGain / seconds->front();
    for (Source& source : sources_) {
      double tokens = 1;
      double reached = 1;
      for (uint32_t length = 1; length <= most && source.evidence > 0; ++length) {
        tokens += reached *= source.acceptance.chance(source.evidence + length - 1);
        const double speed = tokens / (seconds->at(length) + length * source.token_seconds.value().value_or(0));
        if (speed <= best_speed) continue;
        best = {&source, length};
        best_speed = speed;
      }
    }
    if (best.length == 0 || is_ready_(best.length + 1, text.size() - 1)) return best;
    most = std::bit_floor(best.length) - 1;
  }
  return {};
}

bool Speculator::expects_to_draft(Tokens text) { return choose(text, kLongestDraft).length > 0; }

std::vector<Token> Speculator::draft(Tokens text, size_t most) {
  const Choice choice = choose(text, most);
  if (choice.length == 0) return {};
  drafting_ = choice.source;
  Clock clock;
  std::vector<Token> tokens = drafting_->guesser->draft(text, choice.length);
  drafting_seconds_ = clock.lap();
  drafting_->token_seconds.note(drafting_seconds_ / static_cast<double>(choice.length));
  return tokens;
}

void Speculator::note_batch(size_t drafted, size_t accepted, double seconds) {
  times_.note(drafted, seconds);
  if (drafted > 0 && !drafting_->guesser->is_free()) {
    for (uint32_t i = 0; i < std::min(drafted, accepted + 1); ++i)
      drafting_->acceptance.note(drafting_->evidence + i, i < accepted);
  }
  const std::optional<double> lone = times_.lone_token();
  totals_.drafted += drafted;
  totals_.accepted += accepted;
  totals_.seconds += seconds + std::exchange(drafting_seconds_, 0);
  totals_.seconds_without += drafted > 0 && lone ? *lone * static_cast<double>(accepted + 1) : seconds;
}

}  // namespace clove::engine
