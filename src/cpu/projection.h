#pragma once

#include "cpu/batch.h"
#include "cpu/weights.h"

namespace clove::cpu {

// Runs projections, dense and routed alike: a task is one tile for some of the columns that take one expert.
class Projector {
 public:
  Projector(Batch& batch, const Weights& weights) : batch_(batch), weights_(weights), own_(batch.pool.threads()) {}

  void run(const steps::Projection& step);

 private:
  // A column, or with experts one of its choices.
  struct Pair {
    uint32_t expert = 0;
    uint32_t column = 0;
    uint32_t rank = 0;
    float weight = 1;
  };

  // Consecutive pairs of one expert.
  struct Run {
    uint32_t first;
    uint32_t count;
  };

  struct ThreadScratch {
    std::vector<Floats> sums;
    std::vector<uint8_t> strip;
  };

  Inputs encode(const steps::Projection& step);
  void choose(const steps::Routing& routing, uint32_t column);
  void form_runs(const steps::Projection& step);
  void multiply(const steps::Linear& part, uint32_t strip, const Inputs& inputs, Run run, bool weighs_bias,
                Floats* sums, ThreadScratch& own) const;
  void make_tile(const steps::Projection& step, const Inputs& inputs, Run run, uint32_t tile, ThreadScratch& own);
  void add_up_experts(const steps::Projection& step);

  Batch& batch_;
  const Weights& weights_;
  std::vector<Codes> codes_;
  std::vector<Floats> pair_values_;
  std::vector<uint32_t> ranked_;
  std::vector<Pair> pairs_;
  std::vector<uint32_t> pair_inputs_;
  std::vector<Run> runs_;
  std::vector<ThreadScratch> own_;
};

}  // namespace clove::cpu
