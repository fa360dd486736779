// Drafts from whichever source, and at whichever length, promises the most tokens a second. That may be none.
#pragma once

#include <functional>
#include <memory>

#include "engine/draft_estimates.h"
#include "engine/draft_source.h"

namespace clove::engine {

// Over all of a Speculator's replies.
struct DraftTotals {
  size_t drafted = 0;
  size_t accepted = 0;
  double seconds = 0;
  double seconds_without = 0;  // by the time of a lone token, when it was last measured
};

class Speculator final : public Drafter {
 public:
  // As steps::Backend::prepare_aside().
  using Readiness = std::function<bool(uint32_t columns, uint32_t position)>;

  Speculator(Readiness is_ready, size_t longest_draft);
  Speculator(steps::Backend& backend, size_t longest_draft);

  void add(std::unique_ptr<DraftSource> source) { sources_.push_back({std::move(source)}); }
  [[nodiscard]] const DraftTotals& totals() const { return totals_; }

  void start(Tokens text, const Progress& progress) override;
  bool expects_to_draft(Tokens text) override;
  std::vector<Token> draft(Tokens text, size_t most) override;
  void note_batch(size_t drafted, size_t accepted, double seconds) override;

 private:
  struct Source {
    std::unique_ptr<DraftSource> guesser;
    Acceptance acceptance;
    Seconds token_seconds;
    uint32_t evidence = 0;  // for the token after the text last followed
  };

  struct Choice {
    Source* source = nullptr;
    size_t length = 0;
  };

  void follow(Tokens text);
  Choice choose(Tokens text, size_t most);

  Readiness is_ready_;
  size_t longest_draft_;
  std::vector<Source> sources_;
  BatchTimes times_;
  DraftTotals totals_;
  size_t followed_ = 0;
  Source* drafting_ = nullptr;  // of the last draft
  double drafting_seconds_ = 0;
};

}  // namespace clove::engine
