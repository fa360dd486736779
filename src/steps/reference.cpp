#include "steps/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "base/half.h"

namespace clove::steps::reference {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

Vector row_of(const Matrix& matrix, size_t row) {
  std::vector<float> values(matrix.row_length);
  gguf::decode(matrix.format, matrix.data.subspan(row * matrix.row_bytes(), matrix.row_bytes()), values);
  return {values.begin(), values.end()};
}

double dot(std::span<const double> a, const double* b) { return std::inner_product(a.begin(), a.end(), b, 0.0); }

void normalize(std::span<double> values, const std::vector<float>& gains, float epsilon) {
  const double rms = std::sqrt(dot(values, values.data()) / static_cast<double>(values.size()) + epsilon);
  for (size_t i = 0; i < values.size(); ++i) values[i] *= gains[i] / rms;
}

void rotate(std::span<double> head, const Rope& rope, uint32_t position) {
  const size_t pairs = rope.frequencies.size();
  for (size_t i = 0; i < pairs; ++i) {
    double& x = head[rope.pairs_across_halves ? i : 2 * i];
    double& y = head[rope.pairs_across_halves ? i + pairs : 2 * i + 1];
    const double cosine = rope.magnitude * std::cos(position * rope.frequencies[i]);
    const double sine = rope.magnitude * std::sin(position * rope.frequencies[i]);
    std::tie(x, y) = std::pair(x * cosine - y * sine, x * sine + y * cosine);
  }
}

Vector softmax(Vector scores, double temperature) {
  const double top = *std::ranges::max_element(scores);
  for (double& score : scores) score = std::exp((score - top) / temperature);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
  return scores;
}

void penalize(const Sampling& sampling, Vector& logits, std::span<const Token> history) {
  std::map<Token, double> counts;
  for (const Token token : history.last(std::min<size_t>(history.size(), sampling.penalty_window))) ++counts[token];
  for (const auto& [token, count] : counts) {
    double& logit = logits[token];
    logit = logit > 0 ? logit / sampling.repeat_penalty : logit * sampling.repeat_penalty;
    logit -= count * sampling.frequency_penalty + sampling.presence_penalty;
  }
  for (const Token token : sampling.banned) logits[token] = kNever;
}

// The lowest logit that top-k, top-p and min-p all keep.
double cut_off(const Sampling& sampling, Vector sorted) {
  std::ranges::sort(sorted, std::greater());
  if (sampling.top_k != 0 && sampling.top_k < sorted.size()) {
    std::erase_if(sorted, [last = sorted[sampling.top_k - 1]](double logit) { return logit < last; });
  }
  const Vector shares = softmax(sorted, 1);
  size_t last = 0;
  for (double mass = shares[0]; mass < sampling.top_p && last + 1 < sorted.size();) mass += shares[++last];
  return std::max(sorted[last], sorted[0] + std::log(double{sampling.min_p}));
}

Vector multiply(const Projection& step, uint32_t expert, const double* input) {
  Vector output;
  for (const Linear& part : step.parts) {
    for (size_t row = 0; row < part.weights.rows; ++row) {
      output.push_back(dot(row_of(part.weights.expert(expert), row), input) + (part.bias.empty() ? 0 : part.bias[row]));
    }
  }
  if (step.combine == Combine::swiglu) {
    const size_t rows = output.size() / 2;
    for (size_t row = 0; row < rows; ++row) output[row] *= output[rows + row] / (1 + std::exp(-output[row]));
    output.resize(rows);
  }
  return output;
}

// The chosen experts with their weights.
std::vector<std::pair<uint32_t, double>> choose(const Routing& routing, const Vector& scores) {
  std::vector<std::pair<uint32_t, double>> chosen;
  for (const double score : scores) chosen.emplace_back(chosen.size(), score);
  std::ranges::stable_sort(chosen, std::greater(), [](const auto& choice) { return choice.second; });
  const double top = chosen.front().second;
  double total = 0;
  for (size_t i = 0; i < (routing.weighing == Weighing::softmax_of_all ? scores.size() : routing.used); ++i) {
    total += std::exp(chosen[i].second - top);
  }
  chosen.resize(routing.used);
  for (auto& [expert, score] : chosen) {
    score = routing.weighing == Weighing::sigmoid ? 1 / (1 + std::exp(-score)) : std::exp(score - top) / total;
  }
  return chosen;
}

Vector project(const Projection& step, const std::vector<Vector>& values) {
  Vector input = values[step.input];
  if (step.norm) normalize(input, step.norm->gains, step.norm->epsilon);
  if (!step.routing) return multiply(step, 0, input.data());
  Vector output;
  const double* own_input = input.data();
  for (const auto& [expert, weight] : choose(*step.routing, values[step.routing->scores])) {
    const Vector result = multiply(step, expert, own_input);
    if (step.fans(Fan::out)) {
      for (const double value : result) output.push_back(weight * value);
    } else {
      output.resize(result.size());
      std::ranges::transform(result, output, output.begin(), std::plus());
      own_input += step.parts.front().weights.row_length;
    }
  }
  return output;
}

Vector attend(const Attention& step, Vector input, uint32_t position, Cache& cache) {
  constexpr double kLargestHalf = 65504;
  const size_t size = step.head_size;
  const auto head = [&](size_t index) { return std::span(input).subspan(index * size, size); };
  for (size_t h = 0; h < step.heads + step.kv_heads; ++h) {
    if (step.norms)
      normalize(head(h), h < step.heads ? step.norms->query_gains : step.norms->key_gains, step.norms->epsilon);
    rotate(head(h), step.rope, position);
  }
  cache.erase(cache.lower_bound(position), cache.end());
  for (const double value : std::span(input).subspan(step.heads * size)) {
    const auto held = static_cast<float>(std::clamp(value, -kLargestHalf, kLargestHalf));
    cache[position].push_back(half_to_float(float_to_half(held)));
  }

  Vector output(step.heads * size);
  for (size_t h = 0; h < step.heads; ++h) {
    const size_t key = h / (step.heads / step.kv_heads) * size;
    const size_t value = key + step.kv_heads * size;
    Vector scores;
    for (const auto& entry : cache) scores.push_back(step.score_scale * dot(head(h), &entry.second[key]));
    const Vector weights = softmax(scores, 1);
    auto weight = weights.begin();
    for (const auto& entry : cache) {
      for (size_t i = 0; i < size; ++i) output[h * size + i] += *weight * entry.second[value + i];
      ++weight;
    }
  }
  return output;
}

}  // namespace

void run(const Step& step, const Column& column, std::vector<Vector>& values, Cache& cache) {
  Vector& output = values[step.output()];
  if (const auto* embedding = std::get_if<Embedding>(&step.operation)) {
    output = row_of(embedding->table, column.token);
  } else if (const auto* attention = std::get_if<Attention>(&step.operation)) {
    output = attend(*attention, values[attention->input], column.position, cache);
  } else {
    const auto& projection = std::get<Projection>(step.operation);
    Vector result = project(projection, values);
    if (projection.adds_to_output) std::ranges::transform(result, output, result.begin(), std::plus());
    output = std::move(result);
  }
}

Vector chances(const Sampling& sampling, Vector logits, std::span<const Token> history) {
  penalize(sampling, logits, history);
  if (sampling.temperature <= 0) {
    Vector certain(logits.size());
    certain[std::ranges::max_element(logits) - logits.begin()] = 1;
    return certain;
  }
  std::ranges::replace_if(
      logits, [lowest = cut_off(sampling, logits)](double logit) { return logit < lowest; }, kNever);
  return softmax(logits, sampling.temperature);
}

}  // namespace clove::steps::reference
