// What drafts have gained and cost so far. Old findings fade, so that what was given up is tried again.
#pragma once

#include <array>
#include <optional>

#include "engine/drafter.h"

namespace clove::engine {

// How often a source's guess is right, by the evidence for it.
class Acceptance {
 public:
  void note(uint32_t evidence, bool right);
  void fade();
  [[nodiscard]] double chance(uint32_t evidence) const;

 private:
  struct Tally {
    double guesses = 0;
    double right = 0;
  };

  std::array<Tally, 9> tallies_;
};

// A time that one slow or quick sample moves only a little.
class Seconds {
 public:
  void note(double sample);
  void fade();
  [[nodiscard]] std::optional<double> value() const { return value_; }

 private:
  bool warm_ = false;  // the first sample pays for allocations, and is dropped
  std::optional<double> value_;
};

// The seconds of a decode batch, by the length of its draft.
class BatchTimes {
 public:
  using Table = std::array<double, kLongestDraft + 1>;

  void note(size_t drafted, double seconds);
  [[nodiscard]] std::optional<double> lone_token() const { return times_.front().value(); }

  // None until a lone token has been timed. Lengths that have not been are estimated from their neighbours.
  [[nodiscard]] std::optional<Table> table() const;

 private:
  std::array<Seconds, kLongestDraft + 1> times_;
};

}  // namespace clove::engine
