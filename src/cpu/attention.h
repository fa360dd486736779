#pragma once

#include <complex>

#include "cpu/batch.h"
#include "cpu/kv_cache.h"

namespace clove::cpu {

// Runs attention steps. A task takes the query heads that share a KV head: of some columns of a prompt, or of one
// generated token through one split of its cache. Splits start at fixed positions and merge in order.
class Attender {
 public:
  Attender(Batch& batch, KvCache& cache) : batch_(batch), cache_(cache) {}

  // Before the steps of each batch.
  void forget_turns() { turns_.clear(); }

  void run(size_t index, const steps::Attention& step);

 private:
  struct Task {
    uint32_t first_column;
    uint32_t columns;
    uint32_t first_head;
    uint32_t heads;
    uint32_t first;  // of the positions
    uint32_t end;
    size_t first_state;
  };

  struct Softmax {
    float top;
    float total;
  };

  const std::complex<float>* turns_for(const steps::Rope& rope);
  void prepare(size_t owner, const steps::Attention& step);
  void plan(const steps::Attention& step);
  void attend(size_t owner, const steps::Attention& step, const Task& task);
  void finish(const steps::Attention& step, std::span<const Task> splits);

  Batch& batch_;
  KvCache& cache_;
  std::vector<std::pair<const steps::Rope*, std::vector<std::complex<float>>>> turns_;  // [column][pair]
  std::vector<Floats> queries_;                                                         // [column][head][block]
  std::vector<Task> tasks_;
  std::vector<uint32_t> first_splits_;  // among the tasks, and then their end
  std::vector<Softmax> softmaxes_;
};

}  // namespace clove::cpu
