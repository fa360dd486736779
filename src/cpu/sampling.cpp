#include "cpu/sampling.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

namespace clove::cpu {
namespace {

using steps::Sampling;
using steps::Token;

void penalize(const Sampling& sampling, std::span<const Token> history, std::span<float> logits) {
  if (sampling.penalizes()) {
    std::map<size_t, float> counts;
    for (const Token token : history.last(std::min<size_t>(history.size(), sampling.penalty_window))) ++counts[token];
    for (const auto& [token, count] : counts) {
      if (token >= logits.size()) break;
      float& logit = logits[token];
      logit = logit > 0 ? logit / sampling.repeat_penalty : logit * sampling.repeat_penalty;
      logit -= count * sampling.frequency_penalty + sampling.presence_penalty;
    }
  }
  for (const size_t token : sampling.banned) {
    if (token < logits.size()) logits[token] = -INFINITY;
  }
}

// The lowest logit that top-k, top-p and min-p all keep.
float cut_off(const Sampling& sampling, std::span<const float> logits, float top) {
  float kth = -INFINITY;
  if (sampling.top_k != 0 && sampling.top_k < logits.size()) {
    std::vector<float> best(sampling.top_k);
    std::ranges::partial_sort_copy(logits, best, std::greater());
    kth = best.back();
  }
  const float lowest = std::max(kth, top + std::log(std::clamp(sampling.min_p, 0.0F, 1.0F)));
  if (sampling.top_p >= 1) return lowest;
  double wanted = 0;
  std::vector<float> kept;
  for (const float logit : logits) {
    if (logit >= kth) wanted += sampling.top_p * std::exp(logit - top);
    if (logit >= lowest) kept.push_back(logit);
  }
  std::ranges::sort(kept, std::greater());
  for (const float logit : kept) {
    wanted -= std::exp(logit - top);
    if (wanted <= 0) return logit;
  }
  return lowest;
}

}  // namespace

Token pick(const Kernels& kernels, const Sampling& sampling, std::span<const Token> history, std::span<float> logits) {
  if (kernels.largest(logits) == INFINITY) return steps::kNoToken;
  penalize(sampling, history, logits);
  const float top = kernels.largest(logits);
  if (!std::isfinite(top)) return steps::kNoToken;
  const auto picked = static_cast<Token>(std::ranges::find(logits, top) - logits.begin());
  if (sampling.temperature <= 0) return picked;

  const float lowest = cut_off(sampling, logits, top);
  double total = 0;
  for (float& logit : logits) total += logit = logit >= lowest ? std::exp((logit - top) / sampling.temperature) : 0;
  std::mt19937_64 random(uint64_t{sampling.seed} << 32 | history.size());
  double left = total * std::generate_canonical<double, 53>(random);
  for (size_t token = 0; token < logits.size(); ++token) {
    left -= logits[token];
    if (left < 0) return static_cast<Token>(token);
  }
  return picked;
}

}  // namespace clove::cpu
