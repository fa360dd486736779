#include "steps/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>

#include "base/half.h"
#include "steps/cache_layout.h"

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

double capped(double value, float cap) { return cap == 0 ? value : cap * std::tanh(value / cap); }

double gate(Combine combine, double first, double second) {
  if (combine == Combine::swiglu) return first / (1 + std::exp(-first)) * second;
  if (combine == Combine::geglu) {
    return first / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (first + 0.044715 * std::pow(first, 3)))) *
           second;
  }
  first = std::min(first, 7.0);
  return first / (1 + std::exp(-1.702 * first)) * (std::clamp(second, -7.0, 7.0) + 1);
}

Vector multiply(const Projection& step, uint32_t expert, const double* input, double bias_weight,
                const std::vector<Vector>& values, std::span<const uint32_t> rows) {
  const auto product = [&](const Linear& part, size_t row) {
    const double bias = part.bias.empty() ? 0 : part.bias[size_t{expert} * part.weights.rows + row];
    return dot(row_of(part.weights.expert(expert), row), input) + bias_weight * bias;
  };
  Vector output;
  for (uint32_t row : rows) {
    auto part = step.parts.begin();
    for (; row >= part->weights.rows; ++part) row -= part->weights.rows;
    double value = product(*part, row);
    if (step.combine != Combine::concatenate) {
      value = gate(step.combine, value,
                   step.second ? values[step.second->value][step.second->first + row] : product(step.parts[1], row));
    }
    output.push_back(capped(value, step.soft_cap));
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
    if (!routing.scales.empty()) score *= routing.scales[expert];
  }
  return chosen;
}

void join(const Residual& step, std::vector<Vector>& values) {
  Vector& output = values[step.output];
  Vector sum(output.size());
  for (const Residual::Term& term : step.terms) {
    Vector own = values[term.value];
    if (term.norm) normalize(own, term.norm->gains, term.norm->epsilon);
    std::ranges::transform(own, sum, sum.begin(), std::plus());
  }
  const size_t length = step.norm.gains.size();
  for (size_t first = 0; first < sum.size(); first += length)
    normalize(std::span(sum).subspan(first, length), step.norm.gains, step.norm.epsilon);
  for (size_t i = 0; i < sum.size(); ++i) output[i] = step.scale * (output[i] + sum[i]);
}

double nearest_half(double value) { return half_to_float(float_to_half(static_cast<float>(value))); }

// The Walsh-Hadamard rotation of each `size` values. It is its own inverse.
void spread(Vector& values, size_t size) {
  for (size_t bit = 1; bit < size; bit *= 2) {
    for (size_t i = 0; i < values.size(); ++i) {
      if ((i & bit) == 0)
        std::tie(values[i], values[i + bit]) = std::pair(values[i] + values[i + bit], values[i] - values[i + bit]);
    }
  }
  for (double& value : values) value /= std::sqrt(size);
}

// With four bits, the value of largest size takes the lowest code, so that none is wasted.
void quantize(std::span<double> block, uint32_t bits) {
  const auto [lowest, highest] = std::ranges::minmax(block);
  const double extreme = highest >= -lowest ? highest : lowest;
  const double scale = nearest_half(bits == 4 ? extreme / -8 : std::abs(extreme) / 127);
  const double half_range = 1 << (bits - 1);
  for (double& value : block)
    value = scale == 0 ? 0 : scale * std::clamp(std::rint(value / scale), -half_range, half_range - 1);
}

// Leaves a head as the cache gives it back.
void round_head(const Attention& step, bool is_key, std::span<double> head) {
  const gguf::Format format = is_key ? step.formats.keys : step.formats.values;
  const size_t pairs = is_key && step.rope.pairs_across_halves ? step.rope.frequencies.size() : 0;
  const auto source = [&](size_t i) { return i < 2 * pairs ? i / 2 + i % 2 * pairs : i; };
  const size_t rotation = !gguf::is_quantized(format) ? 1 : is_key ? key_rotation(step) : gguf::kGroupValues;
  Vector held(cached_size(step));
  for (size_t i = 0; i < head.size(); ++i) held[i] = head[source(i)];
  spread(held, rotation);
  for (double& value : held) value = std::clamp<double>(value, -kLargestCached, kLargestCached);
  if (gguf::is_quantized(format)) {
    for (size_t first = 0; first < held.size(); first += gguf::kGroupValues)
      quantize(std::span(held).subspan(first, gguf::kGroupValues), cache_bits(format));
  } else {
    std::ranges::transform(held, held.begin(), nearest_half);
  }
  spread(held, rotation);
  for (size_t i = 0; i < head.size(); ++i) head[source(i)] = held[i];
}

// Norms and turns the input's heads, and adds its keys and values to the cache.
void prepare_heads(const Attention& step, Vector& input, uint32_t position, Cache& cache, size_t first_head = 0) {
  const size_t size = step.head_size;
  if (step.keys_are_values && !step.cache_of) {
    const Vector keys(input.begin() + static_cast<ptrdiff_t>(step.heads * size), input.end());
    input.append_range(keys);
  }
  for (size_t h = first_head; h < input.size() / size; ++h) {
    const std::span<double> head = std::span(input).subspan(h * size, size);
    const bool is_value = h >= step.heads + step.kv_heads;
    if (is_value && step.norms && step.norms->norms_values)
      normalize(head, std::vector(size, 1.0F), step.norms->epsilon);
    if (!is_value && step.norms)
      normalize(head, h < step.heads ? step.norms->query_gains : step.norms->key_gains, step.norms->epsilon);
    if (!is_value) rotate(head, step.rope, position);
    if (h >= step.heads) round_head(step, !is_value, head);
  }
  if (step.cache_of) return;
  cache.erase(cache.lower_bound(position), cache.end());
  cache[position].assign(input.begin() + static_cast<ptrdiff_t>(step.heads * size), input.end());
}

Vector attend(const Attention& step, Vector input, uint32_t position, Cache& cache) {
  prepare_heads(step, input, position, cache);
  const size_t size = step.head_size;
  const auto first = cache.lower_bound(step.window == 0 ? 0 : position + 1 - std::min(step.window, position + 1));
  const auto end = cache.upper_bound(position);
  Vector output(step.heads * size);
  for (size_t h = 0; h < step.heads; ++h) {
    const size_t key = h / (step.heads / step.kv_heads) * size;
    const size_t value = key + step.kv_heads * size;
    Vector scores;
    for (auto entry = first; entry != end; ++entry) {
      scores.push_back(
          capped(step.score_scale * dot(std::span(input).subspan(h * size, size), &entry->second[key]), step.soft_cap));
    }
    if (!step.sinks.empty()) scores.push_back(step.sinks[h]);
    const Vector weights = softmax(scores, 1);
    auto weight = weights.begin();
    for (auto entry = first; entry != end; ++entry, ++weight) {
      for (size_t i = 0; i < size; ++i) output[h * size + i] += *weight * entry->second[value + i];
    }
  }
  return output;
}

}  // namespace

Vector project(const Projection& step, const std::vector<Vector>& values, std::span<const uint32_t> rows) {
  Vector input = values[step.input];
  if (step.norm) normalize(input, step.norm->gains, step.norm->epsilon);
  if (!step.routing) return multiply(step, 0, input.data(), 1, values, rows);
  Vector output;
  const double* own_input = input.data();
  for (const auto& [expert, weight] : choose(*step.routing, values[step.routing->scores])) {
    const Vector result = multiply(step, expert, own_input, step.fans(Fan::in) ? weight : 1, values, rows);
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

void absorb(const Attention& step, Vector input, uint32_t position, Cache& cache) {
  prepare_heads(step, input, position, cache, step.heads);
}

void run(const Step& step, const Column& column, std::vector<Vector>& values, Cache& cache) {
  Vector& output = values[step.output()];
  if (const auto* embedding = std::get_if<Embedding>(&step.operation)) {
    output = row_of(embedding->table, column.token);
    for (double& value : output) value *= embedding->scale;
  } else if (const auto* residual = std::get_if<Residual>(&step.operation)) {
    join(*residual, values);
  } else if (const auto* attention = std::get_if<Attention>(&step.operation)) {
    output = attend(*attention, values[attention->input], column.position, cache);
  } else {
    const auto& projection = std::get<Projection>(step.operation);
    std::vector<uint32_t> rows(projection.rows());
    std::iota(rows.begin(), rows.end(), 0);
    Vector result = project(projection, values, rows);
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
