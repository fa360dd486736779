#include "cpu/batch.h"

#include <cmath>

namespace clove::cpu {

void Batch::normalize(const steps::RmsNorm& norm, const Floats* from, Floats* to) const {
  const size_t length = norm.gains.size();
  const float squares = kernels.sum_of_squares({from, blocks_of(length)});
  const float factor = 1 / std::sqrt(squares / static_cast<float>(length) + norm.epsilon);
  for (size_t i = 0; i < length; ++i) floats_of(to)[i] = floats_of(from)[i] * factor * norm.gains[i];
  std::fill(floats_of(to) + length, floats_of(to + blocks_of(length)), 0);
}

// The table stays in the mapped file.
void embed(const steps::Embedding& step, Batch& batch) {
  const steps::Matrix& table = step.table;
  batch.pool.run(batch.columns.size(), [&](uint32_t index, uint32_t /*thread*/) {
    const std::span row(floats_of(batch.column(step.output, index)), table.row_length);
    gguf::decode(table.format, table.data.subspan(batch.columns[index].token * table.row_bytes(), table.row_bytes()),
                 row);
    for (float& value : row) value *= step.scale;
  });
}

void join(const steps::Residual& step, Batch& batch) {
  const uint32_t blocks = blocks_of(step.norm.gains.size());
  Floats* scratch = room_for(batch.scratch, size_t{2} * blocks * batch.pool.threads());
  batch.pool.run(batch.columns.size(), [&](uint32_t index, uint32_t thread) {
    Floats* sum = scratch + size_t{2} * blocks * thread;
    for (uint32_t first = 0; first < batch.blocks(step.output); first += blocks) {
      const Floats* branch = batch.column(step.terms.front().value, index) + first;
      if (step.terms.size() == 2) {
        batch.normalize(*step.terms.front().norm, branch, sum);
        batch.normalize(*step.terms.back().norm, batch.column(step.terms.back().value, index), sum + blocks);
        for (uint32_t i = 0; i < blocks * kBlock; ++i) floats_of(sum)[i] += floats_of(sum + blocks)[i];
        branch = sum;
      }
      batch.normalize(step.norm, branch, sum);
      float* stream = floats_of(batch.column(step.output, index) + first);
      for (uint32_t i = 0; i < blocks * kBlock; ++i) stream[i] = step.scale * (stream[i] + floats_of(sum)[i]);
    }
  });
}

}  // namespace clove::cpu
