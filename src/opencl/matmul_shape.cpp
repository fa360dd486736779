#include "opencl/matmul_shape.h"

#include <algorithm>
#include <bit>

#include "base/numbers.h"

namespace clove::opencl {
namespace {

// Steps are paired by this, not by the tuned number, so that each kind of tile can be tuned by itself.
constexpr uint32_t kMostThreadColumns = 16;

// Most experts' pairs fit one run, and few runs are mostly padding.
uint32_t run_pairs(const steps::Projection& step, uint32_t columns, bool on_matrix_units) {
  constexpr uint32_t kShortestRun = 16;
  const uint32_t mean = divide_up(columns * step.routing->used, step.parts.front().weights.experts);
  const uint32_t pairs = round_up(mean + mean / 2, kShortestRun);
  return on_matrix_units ? pairs : std::bit_ceil(pairs);
}

}  // namespace

MatmulShape matmul_shape(const steps::Projection& step, uint32_t tiles, uint32_t columns, const DeviceProfile& profile,
                         const Tuning& tuning) {
  const bool on_matrix_units = profile.capabilities.matrix_units;
  const bool gated = step.pairs_parts();
  const uint32_t clusters = on_matrix_units ? 4 : 1;  // of a team, each with columns of its own
  const uint32_t products = columns * (step.routing ? step.routing->used : 1);
  const auto unit_threads = [&](uint32_t team_tiles, uint32_t thread_columns) {
    return uint64_t{8} * divide_up(tiles, team_tiles) * products / thread_columns / profile.compute_units;
  };

  // Sharing loads among more sums is worth less than keeping every compute unit busy.
  const MatmulTuning& paired = tuning.paired_matmul;
  const bool pairs =
      gated || (on_matrix_units && unit_threads(2, kMostThreadColumns) >= 2 * uint64_t{paired.unit_threads});
  const MatmulTuning& sizes = pairs || step.routing ? paired : tuning.matmul;
  const uint32_t team_tiles = pairs && !gated ? 2 : 1;
  MatmulShape shape = {
      .group = sizes.group, .strips = pairs ? 2U : 1U, .stages = sizes.stages, .registers = sizes.registers};
  shape.group_columns = std::min({sizes.group_columns, columns, sizes.group / 8 * sizes.thread_columns});
  if (step.routing) shape.group_columns = std::min(shape.group_columns, run_pairs(step, columns, on_matrix_units));
  if (shape.group_columns > clusters * sizes.thread_columns)
    shape.group_columns = std::bit_ceil(shape.group_columns);  // which its teams share evenly
  shape.thread_columns = std::min(sizes.thread_columns, shape.group_columns / clusters);
  while (!step.routing && shape.thread_columns > 2 &&
         unit_threads(team_tiles, shape.thread_columns) < sizes.unit_threads) {
    shape.thread_columns /= 2;
    shape.group_columns /= 2;
  }

  const auto group_tiles = [&] { return shape.group / 8 * shape.thread_columns / shape.group_columns * team_tiles; };
  while (!step.routing && on_matrix_units && shape.group > kSmallestGroup &&
         2 * divide_up(tiles, group_tiles()) * columns / shape.group_columns <= profile.compute_units) {
    shape.group /= 2;
  }
  shape.group_tiles = group_tiles();
  if (!step.routing && unit_threads(team_tiles, shape.thread_columns) <= 256) shape.registers = profile.registers;
  return shape;
}

}  // namespace clove::opencl
