// A placement, cut into the stretches that each side runs and built there. What the GPU cannot build moves to the CPU.
#pragma once

#include <map>

#include "placement/handover.h"

namespace clove::placement {

// Consecutive steps on one side.
struct Leg {
  Side side;
  steps::StepRange steps;
  std::vector<steps::Value> inputs;
  std::vector<steps::Value> outputs;
  std::vector<size_t> attentions;
};

struct Route {
  std::vector<Leg> legs;
  Side sampler = Side::cpu;
};

struct Batch {
  steps::Role role;
  uint32_t columns;
  uint32_t position;  // of any column: in the decode role, all are in the same zone
  bool samples = false;
  bool opening = false;  // see steps::Processor::prepare()
};

class Routes {
 public:
  Routes(const steps::Model& model, Placement placement, const Processors& processors, Log log);

  [[nodiscard]] const Placement& placement() const { return placement_; }

  // Positions of one zone decode on the same sides.
  [[nodiscard]] size_t zone(uint32_t position) const;
  [[nodiscard]] std::vector<uint32_t> zone_starts() const;

  // Whether both sides use the cache that this step does.
  [[nodiscard]] bool shares_cache(size_t step) const { return shares_cache_[step]; }

  // It lasts until the next call.
  const Route& find(const Batch& batch, steps::StepRange range, const Progress& progress);

  // Whether find() would return soon. If not, the processors start to build in the background.
  bool prepare_aside(const Batch& batch, steps::StepRange range);

 private:
  using Key = std::tuple<steps::Role, uint32_t, size_t, bool, bool, steps::StepRange>;

  void survey();
  [[nodiscard]] Key key_of(const Batch& batch, steps::StepRange range) const;
  [[nodiscard]] std::vector<Leg> cut(const Batch& batch, steps::StepRange range) const;
  Route build(const Batch& batch, steps::StepRange range, const Progress& progress);
  void move_to_cpu(size_t step);

  const steps::Model& model_;
  Placement placement_;
  const Processors& processors_;
  Log log_;
  bool gpu_can_sample_ = true;
  std::vector<uint32_t> flips_;  // in order
  std::vector<bool> shares_cache_;
  std::map<Key, Route> routes_;
};

}  // namespace clove::placement
