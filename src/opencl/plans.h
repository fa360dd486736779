// Makes plans whose programs are built, fit the device and have passed the self-check. A step whose programs do not
// moves to its next variant, in all plans of that role, so that batches of every width still add in one order.
#pragma once

#include "opencl/processor.h"
#include "opencl/self_check.h"

namespace clove::opencl {

struct PlanKey {
  // Each power of two of columns has its own plan.
  PlanKey(std::optional<steps::StepRange> range, steps::Role batch_role, uint32_t batch_columns,
          bool is_opening = false);

  auto operator<=>(const PlanKey&) const = default;  // NOLINT(modernize-use-nullptr,readability-implicit-*): false

  std::optional<steps::StepRange> steps;  // none for sampling
  steps::Role role;
  uint32_t columns;
  bool opening;  // see steps::Processor::prepare()
};

class Plans {
 public:
  // `options` must have a store, and all arguments but `tuning` must outlive it.
  Plans(Resident& resident, Programs& programs, const Tuning& tuning, const Options& options);

  [[nodiscard]] const Tuning& tuning() const { return variants_.first().tuning; }

  [[nodiscard]] bool has(const PlanKey& key) const { return plans_.contains(key); }

  // A steps::Unbuildable if a step has no variant left. It lasts until the next call.
  Plan& get(const PlanKey& wanted, const Progress& progress);

  // Whether get() would return at once. If not, the programs are being built in the background, or the plan has been
  // given up: another variant or another side would change the bits of a reply. That of one column is never given up,
  // so its faults are left to get().
  bool get_aside(const PlanKey& wanted);

  // Starts on their programs, which needs no weights.
  void start_building(std::span<const PlanKey> keys);

 private:
  struct Fault {
    size_t step;
    bool is_supplied;
    std::string what;
    uint32_t too_large = 0;           // a size of group, if that is the fault
    std::vector<ProgramSpec> packed;  // the step's programs that came from a pack
  };

  [[nodiscard]] uint32_t context_of(const PlanKey& key) const;
  std::vector<Launch> lower(const PlanKey& key);
  std::optional<Fault> find_fault(const PlanKey& key, std::span<const Launch> launches);
  std::optional<Fault> examine(const Subject& subject);
  void avoid(const PlanKey& key, const Fault& fault);
  [[nodiscard]] std::string name_of(size_t step) const;

  Resident& resident_;
  Programs& programs_;
  const Options& options_;
  Variants variants_;
  SelfCheck self_check_;
  std::map<PlanKey, Plan> plans_;
  std::set<PlanKey> started_;  // in the background
  std::set<PlanKey> given_up_;
};

}  // namespace clove::opencl
