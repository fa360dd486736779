#include "steps/steps.h"

#include <algorithm>

namespace clove::steps {

uint32_t Projection::rows() const {
  uint32_t all = 0;
  for (const Linear& part : parts) all += part.weights.rows;
  return pairs_parts() ? all / 2 : all;
}

std::vector<const Matrix*> Step::matrices() const {
  std::vector<const Matrix*> all;
  if (const auto* embedding = std::get_if<Embedding>(&operation)) all.push_back(&embedding->table);
  if (const auto* projection = std::get_if<Projection>(&operation)) {
    for (const Linear& part : projection->parts) all.push_back(&part.weights);
  }
  return all;
}

bool Step::reads_plain(Value value) const {
  if (const auto* attention = std::get_if<Attention>(&operation)) return attention->input == value;
  if (const auto* residual = std::get_if<Residual>(&operation)) {
    return residual->output == value || std::ranges::contains(residual->terms, value, &Residual::Term::value);
  }
  const auto* projection = std::get_if<Projection>(&operation);
  return projection != nullptr && ((projection->routing && projection->routing->scores == value) ||
                                   (projection->second && projection->second->value == value) ||
                                   (projection->adds_to_output && projection->output == value));
}

std::vector<Value> Model::values_taken_over(size_t first, size_t end) const {
  std::vector<Value> carried;
  for (Value value = 0; value < widths.size(); ++value) {
    size_t index = first;
    const auto reads = [&](const Step& step) {
      const auto* projection = std::get_if<Projection>(&step.operation);
      return step.reads_plain(value) || (projection != nullptr && projection->input == value);
    };
    while (index < end && !reads(steps[index]) && steps[index].output() != value) ++index;
    if (index < end ? reads(steps[index]) : end == steps.size() && value == steps.back().output())
      carried.push_back(value);
  }
  return carried;
}

uint32_t Model::widest_window() const {
  uint32_t widest = 0;
  for (const Step& step : steps) {
    if (const auto* attention = std::get_if<Attention>(&step.operation)) widest = std::max(widest, attention->window);
  }
  return widest;
}

}  // namespace clove::steps
