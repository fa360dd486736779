#include "engine/perplexity.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace clove::engine {
namespace {

double surprise(std::span<const float> logits, Token token) {
  if (static_cast<size_t>(token) >= logits.size())
    fail("token {} has no logit: the file's vocabulary is damaged; download it again", token);
  const float top = *std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - top);
  return std::log(total) + top - logits[token];
}

}  // namespace

Perplexity measure_perplexity(Engine& engine, Tokens text, size_t chunk_size, std::optional<Token> bos,
                              const Progress& progress) {
  const size_t chunks = text.size() / chunk_size;
  double sum = 0;
  double squares = 0;
  size_t scored = 0;
  for (size_t index = 0; index < chunks; ++index) {
    const Tokens chunk = text.subspan(index * chunk_size, chunk_size);
    std::vector<Token> prompt(chunk.begin(), chunk.end() - 1);
    prompt.front() = bos.value_or(prompt.front());
    size_t next = chunk_size / 2;
    Sequence(engine).read_logits(prompt, next, [&](std::span<const float> logits) {
      const double value = surprise(logits, chunk[++next]);
      sum += value;
      squares += value * value;
      ++scored;
      progress(index * chunk_size + next + 1, chunks * chunk_size);
    });
  }
  const auto count = static_cast<double>(scored);
  const double mean = sum / count;
  if (!std::isfinite(mean)) fail("the model's logits are not finite: its weights may be damaged, so download it again");
  const double variance = std::max(squares / count - mean * mean, 0.0) / std::max(count - 1, 1.0);
  return {std::exp(mean), std::exp(mean) * std::sqrt(variance), scored};
}

}  // namespace clove::engine
