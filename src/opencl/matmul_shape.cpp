#include "opencl/matmul_shape.h"

#include <algorithm>
#include <bit>

#include "base/numbers.h"

namespace clove::opencl {

MatmulShape matmul_shape(const steps::Projection& step, uint32_t tiles, uint32_t columns, const DeviceProfile& profile,
                         const MatmulTuning& tuning) {
  constexpr uint32_t kShortestRun = 16;
  const bool on_matrix_units = profile.capabilities.matrix_units;
  const bool gated = step.combine == steps::Combine::swiglu;
  const uint32_t clusters = on_matrix_units ? 4 : 1;  // of a team, each with columns of its own
  const uint32_t teams = tuning.group / 8 / clusters;

  MatmulShape shape = {
      .group = tuning.group,
      .group_columns = std::min({tuning.group_columns, columns, tuning.group / 8 * tuning.thread_columns}),
      .strips = gated || on_matrix_units ? 2U : 1U,
      .stages = tuning.stages,
      .registers = on_matrix_units ? 255U : 128U};
  if (step.routing) {
    // Most experts' pairs fit one run, and few runs are mostly padding.
    const uint32_t mean = divide_up(columns * step.routing->used, step.parts.front().weights.experts);
    shape.group_columns = std::min(shape.group_columns, std::bit_ceil(std::max(mean + mean / 2, kShortestRun)));
  }
  shape.thread_columns = std::min(tuning.thread_columns, shape.group_columns / clusters);

  // Sharing loads among more sums is worth less than keeping every compute unit busy.
  const auto team_tiles = [&] { return gated ? 1 : shape.strips; };
  const auto too_few_threads = [&] {
    const uint64_t threads = uint64_t{8} * divide_up(tiles, team_tiles()) * columns / shape.thread_columns;
    return !step.routing && threads < uint64_t{profile.compute_units} * tuning.unit_threads;
  };
  if (!gated && too_few_threads()) shape.strips = 1;
  while (shape.thread_columns > 2 && too_few_threads()) {
    shape.thread_columns /= 2;
    shape.group_columns /= 2;
  }
  shape.group_tiles = teams / (shape.group_columns / clusters / shape.thread_columns) * team_tiles();
  return shape;
}

}  // namespace clove::opencl
