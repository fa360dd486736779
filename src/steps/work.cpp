#include "steps/work.h"

#include <cmath>

#include "steps/cache_layout.h"

namespace clove::steps {

Work work_of(const Projection& step, uint32_t columns) {
  const double experts = step.parts.front().weights.experts;
  const double used = step.routing ? step.routing->used : 1;
  const double touched = experts * (1 - std::pow(1 - used / experts, columns));
  Work work;
  for (const Linear& part : step.parts) {
    work.bytes += touched * part.weights.rows * static_cast<double>(part.weights.row_bytes());
    work.operations += 2 * used * columns * part.weights.rows * part.weights.row_length;
  }
  return work;
}

// A prompt's columns end at the deepest position, so on average they see half a batch less.
Work work_of(const Attention& step, Role role, uint32_t columns, uint32_t deepest) {
  const double window = step.window == 0 ? deepest + 1 : step.window;
  const double earlier = role == Role::prefill ? columns - 1 : 0;
  const double read = std::min(deepest + 1.0, window + earlier);
  const double seen = columns * std::min(deepest + 1 - earlier / 2, window);
  return {read * static_cast<double>(position_bytes(step)), seen * 4 * step.heads * step.head_size};
}

size_t count_launch(std::vector<StepTime>& times, const std::string& name, Work work) {
  auto time = std::ranges::find(times, name, &StepTime::name);
  if (time == times.end()) time = times.insert(time, {name});
  time->launches += 1;
  time->bytes += work.bytes;
  time->operations += work.operations;
  return time - times.begin();
}

}  // namespace clove::steps
