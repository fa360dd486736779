#include "engine/draft_estimates.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace clove::engine {
namespace {

// Each of the shortest matches has its own, and longer ones share by powers of two.
size_t tally_of(uint32_t evidence) {
  return evidence <= 4 ? evidence : std::min<size_t>(std::bit_width(evidence) + 2, 8);
}

}  // namespace

void Acceptance::note(uint32_t evidence, bool right) {
  constexpr double kKept = 0.98;
  Tally& tally = tallies_.at(tally_of(evidence));
  tally = {kKept * tally.guesses + 1, kKept * tally.right + (right ? 1 : 0)};
}

void Acceptance::fade() {
  constexpr double kKept = 0.998;
  for (Tally& tally : tallies_) tally = {kKept * tally.guesses, kKept * tally.right};
}

// Until there are findings, a match of five tokens is an even chance.
double Acceptance::chance(uint32_t evidence) const {
  constexpr double kAssumedGuesses = 2;
  const Tally& tally = tallies_.at(tally_of(evidence));
  return (tally.right + kAssumedGuesses * evidence / (evidence + 5.0)) / (tally.guesses + kAssumedGuesses);
}

void Seconds::note(double sample) {
  if (warm_) value_ = value_ ? std::lerp(*value_, std::clamp(sample, *value_ / 2, *value_ * 2), 0.25) : sample;
  warm_ = true;
}

void Seconds::fade() {
  if (value_) *value_ *= 0.9995;
}

void BatchTimes::note(size_t drafted, double seconds) {
  for (Seconds& time : std::span(times_).subspan(1)) time.fade();
  times_.at(drafted).note(seconds);
  // While drafts pay, no lone token is timed. It cannot take longer than this.
  if (drafted > 0 && seconds < lone_token().value_or(0)) times_.front().note(seconds);
}

std::optional<BatchTimes::Table> BatchTimes::table() const {
  constexpr double kLeastShare = 0.02;  // of a lone token's time, that each further one costs
  constexpr double kAssumedShare = 0.1;
  const std::optional<double> lone = lone_token();
  if (!lone) return {};
  Table table = {*lone};
  size_t timed = 0;
  for (size_t length = 1; length < table.size(); ++length) {
    const std::optional<double> own = times_.at(length).value();
    const double slope = timed == 0 ? kAssumedShare * *lone : (table.at(timed) - *lone) / static_cast<double>(timed);
    table.at(length) = table.at(length - 1) + slope;
    if (!own) continue;
    const double seconds = std::max(*own, *lone * (1 + kLeastShare * static_cast<double>(length)));
    for (size_t i = timed + 1; i <= length; ++i)
      table.at(i) =
          std::lerp(table.at(timed), seconds, static_cast<double>(i - timed) / static_cast<double>(length - timed));
    timed = length;
  }
  return table;
}

}  // namespace clove::engine
