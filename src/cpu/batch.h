// What the steps of a batch work on, and with.
#pragma once

#include <vector>

#include "cpu/kernels.h"
#include "cpu/thread_pool.h"
#include "steps/processor.h"

namespace clove::cpu {

using steps::blocks_of;

// Never shrinks it, so that batches of changing width do not clear memory again and again.
template <typename T>
T* room_for(std::vector<T>& items, size_t count) {
  if (items.size() < count) items.resize(count);
  return items.data();
}

inline float* floats_of(Floats* blocks) { return reinterpret_cast<float*>(blocks); }
inline const float* floats_of(const Floats* blocks) { return reinterpret_cast<const float*>(blocks); }

struct Batch {
  const steps::Model& model;
  Kernels kernels;
  ThreadPool pool;
  steps::Role role = steps::Role::decode;
  std::vector<steps::Column> columns;
  std::vector<std::vector<Floats>> values;  // each column padded with zeros to whole blocks
  std::vector<Floats> scratch;              // of whichever step is running

  [[nodiscard]] uint32_t blocks(steps::Value value) const { return blocks_of(model.widths[value]); }
  Floats* column(steps::Value value, size_t index) { return values[value].data() + index * blocks(value); }

  // to = from * gains / sqrt(mean(from^2) + epsilon), over as many values as there are gains. The rest of the last
  // block is zero.
  void normalize(const steps::RmsNorm& norm, const Floats* from, Floats* to) const;
};

// The steps that are too simple for a file of their own.
void embed(const steps::Embedding& step, Batch& batch);
void join(const steps::Residual& step, Batch& batch);

}  // namespace clove::cpu
