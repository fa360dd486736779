// The CPU under test. It takes the instruction set that CLOVE_TEST_INSTRUCTIONS names, or else its best.
#include "cpu/processor.h"
#include "placement/runner.h"
#include "steps/rig.h"

namespace clove::test {
namespace {

cpu::Options test_options() {
  const std::vector<std::string_view> names = cpu::instruction_sets();
  const std::string wanted = setting("CLOVE_TEST_INSTRUCTIONS", "");
  return {
      .threads = 3,
      .instruction_set = wanted.empty() ? 0 : static_cast<size_t>(std::ranges::find(names, wanted) - names.begin())};
}

struct Naming : testing::Environment {
  void SetUp() override { fmt::print("Testing on {}\n", cpu::describe(test_options())); }
};

[[maybe_unused]] const testing::Environment* const kNaming = testing::AddGlobalTestEnvironment(new Naming);

}  // namespace

// A limit on buffers stands for too little memory: the weights are then read from where they lie.
Opener opener(const RigOptions& limits) {
  return [limits](const steps::Model& model) {
    cpu::Options own = test_options();
    own.streamed.assign(model.steps.size(), limits.largest_buffer != 0);
    return placement::make_backend(model, placement::all_on(placement::Side::cpu, model), limits.capacity,
                                   {.cpu = cpu::open(model, limits.capacity.sequences,
                                                     std::vector(model.steps.size(), true), own, ignore_progress)},
                                   ignore_log);
  };
}

Rounding rounding() { return {}; }

}  // namespace clove::test
