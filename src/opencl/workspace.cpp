#include "opencl/workspace.h"

#include "opencl/lowering.h"
#include "opencl/pick_queue.h"

namespace clove::opencl {

void Workspace::reserve_for(const steps::Capacity& capacity) {
  columns.reserve(std::max(capacity.micro_batch, steps::kPagePositions) * sizeof(DeviceColumn));
  history.reserve(size_t{capacity.sequences} * capacity.context * sizeof(steps::Token));
  picks.reserve(PickQueue::kWords * sizeof(steps::Token));
  reserve_samplings(*this, capacity.sequences);
}

BatchShape Workspace::send(std::span<const steps::Column> batch) {
  BatchShape shape = {static_cast<uint32_t>(batch.size())};
  staged_.clear();
  for (const steps::Column& column : batch) {
    shape.deepest = std::max(shape.deepest, column.position);
    shape.consecutive &= staged_.empty() || column.follows(batch[staged_.size() - 1]);
    staged_.push_back({column.token, column.position, column.sequence, shape.columns});
  }
  if (batch.size() == 1) {
    columns.store(0, staged_.data(), sizeof(DeviceColumn));
  } else {
    columns.write(0, staged_.data(), staged_.size() * sizeof(DeviceColumn));
  }
  return shape;
}

}  // namespace clove::opencl
