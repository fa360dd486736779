#include "sampling_flags.h"

#include <algorithm>
#include <limits>
#include <random>

namespace clove::app {

void SamplingFlags::declare(Flags& flags) {
  flags.add("--temp,--temperature", sampling.temperature, "Temperature; 0 picks the likeliest token");
  flags.add("--top-k", top_k, "Keep the k likeliest tokens; 0 keeps all");
  flags.add("--top-p", sampling.top_p, "Keep the likeliest tokens that together reach this probability");
  flags.add("--min-p", sampling.min_p, "Keep tokens at least this share as likely as the likeliest");
  flags.add("--repeat-last-n", penalty_window, "Tokens that the penalties look back over; -1 for all");
  flags.add("--repeat-penalty", sampling.repeat_penalty, "Divides the logit of a recent token; 1 for none");
  flags.add("--frequency-penalty", sampling.frequency_penalty, "Taken off a logit for each recent use of its token");
  flags.add("--presence-penalty", sampling.presence_penalty, "Taken off the logit of a recent token");
  flags.add("-s,--seed", seed, "Seed of the draws; -1 for a random one");
}

steps::Sampling SamplingFlags::settings() const {
  constexpr double kLarge = 1e6;
  require_range("--temp", sampling.temperature, -kLarge, kLarge);
  require_range("--top-p", sampling.top_p, 0, 1);
  require_range("--min-p", sampling.min_p, 0, 1);
  require_range("--repeat-last-n", penalty_window, -1, std::numeric_limits<int>::max());
  require_range("--repeat-penalty", sampling.repeat_penalty, 0.001, kLarge);
  require_range("--frequency-penalty", sampling.frequency_penalty, -kLarge, kLarge);
  require_range("--presence-penalty", sampling.presence_penalty, -kLarge, kLarge);
  require_range("--seed", static_cast<double>(seed), -1, std::numeric_limits<uint32_t>::max());
  steps::Sampling result = sampling;
  result.top_k = std::max(top_k, 0);
  result.penalty_window = static_cast<uint32_t>(penalty_window);
  result.seed = seed == -1 ? std::random_device()() : static_cast<uint32_t>(seed);
  return result;
}

}  // namespace clove::app
