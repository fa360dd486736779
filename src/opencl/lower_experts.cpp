#include "opencl/lowering.h"

namespace clove::opencl {
namespace {

using steps::Fan;
using steps::Projection;
using steps::Weighing;

uint32_t experts_of(const Projection& step) { return step.parts.front().weights.experts; }

}  // namespace

Initializer define_routing(ProgramSpec& program, const Projection& step) {
  program.define("WEIGHING_SOFTMAX_OF_ALL", static_cast<int>(Weighing::softmax_of_all))
      .define("WEIGHING_SIGMOID", static_cast<int>(Weighing::sigmoid))
      .define("LARGEST_EXPERTS", experts_of(step))
      .define("LARGEST_USED", step.routing ? step.routing->used : 1);
  if (!step.routing) return Initializer().set("experts", 0);
  return Initializer()
      .set("experts", experts_of(step))
      .set("used", step.routing->used)
      .set("weighing", static_cast<int>(step.routing->weighing))
      .set("scaled", !step.routing->scales.empty())
      .set("fans_out", step.fans(Fan::out))
      .set("fans_in", step.fans(Fan::in));
}

uint32_t most_runs(const Projection& step, uint32_t columns, uint32_t run_pairs) {
  return divide_up(columns * step.routing->used, run_pairs) + experts_of(step);
}

void Lowering::add_routing(size_t index, const Projection& step) {
  const ValueSpace& scores = scores_of(step);
  scores.pair_count.reserve(sizeof(uint32_t));
  const auto program = [&](const char* kernel) {
    ProgramSpec spec(kernel, tuning().plain_group);
    const Initializer routing = define_routing(spec, step);
    return spec.define("ROUTING", routing);
  };
  push({"route",
        program("route"),
        {Words{&scores.plain, &scores.choices, &scores.pair_count, &on_.weights.of(index).scales}},
        [](const BatchShape& shape) { return Grid{shape.columns, 1, 1}; }});
  if (role_ == steps::Role::decode) return;

  const uint32_t run_pairs = shape_of(step, 1).group_columns;
  scores.order.reserve(size_t{room_} * step.routing->used * sizeof(uint32_t));
  scores.runs.reserve(size_t{most_runs(step, room_, run_pairs)} * 3 * sizeof(uint32_t));
  push({"sort",
        program("sort_pairs").define("RUN_PAIRS", run_pairs),
        {Words{&scores.choices, &scores.order, &scores.runs, &scores.pair_count}},
        [experts = experts_of(step)](const BatchShape&) { return Grid{experts, 1, 1}; }});
}

void Lowering::add_sum_of_experts(size_t index, const Projection& step) {
  ProgramSpec program("sum_experts", tuning().plain_group);
  program.define("USED", step.routing->used).define("ADDS_TO_OUTPUT", step.adds_to_output);
  push_with_output(index, {"sum of experts",
                           program,
                           {Words{&on_.workspace.pair_values}},
                           quad_grid(on_.model.widths[step.output], program.group_size)});
}

}  // namespace clove::opencl
