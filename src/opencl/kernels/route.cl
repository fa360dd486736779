// Writes a batch's choices of experts. A work-group takes one column.
#include "routing.cl"

typedef struct {
  RoutingScratch routing;
  Lanes lanes;
} RouteScratch;

STAGE void route_stage(Routing routing, global const float4* scores, global const float* scales, global Choice* choices,
                       uint column, local RouteScratch* scratch) {
  choose_experts(routing, scores, column, &scratch->routing, &scratch->lanes);
  ROLLED for (uint done = 0; done < routing.used; done += GROUP_SIZE / 8) {
    const uint rank = min(done + cluster_index(), routing.used - 1);
    const Choice choice = {scratch->routing.chosen[rank],
                           weight_of_rank(routing, scales, rank, &scratch->routing, &scratch->lanes)};
    if (lane_index() == 0 && done + cluster_index() == rank) choices[column * routing.used + rank] = choice;
  }
}

#ifndef STAGES_ONLY
// It notes the number of pairs for the sort, whose own grid does not tell.
KERNEL void route(ARENA, uint4 routed) {
  local RouteScratch scratch;
  const Routing routing = ROUTING;
  if (get_global_id(0) == 0) *IN_ARENA(uint, routed.z) = (uint)get_num_groups(0) * routing.used;
  route_stage(routing, IN_ARENA(float4, routed.x), IN_ARENA(float, routed.w), IN_ARENA(Choice, routed.y),
              get_group_id(0), &scratch);
}
#endif
