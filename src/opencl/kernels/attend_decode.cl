// Decode attention: a work-group takes one split of one column, for GROUP_HEADS query heads that share a KV head.
//
// Patches go straight to registers, and each side's loads are issued as soon as its last ones are used. The column's
// own key and value are prepared here, by the first split, and never read back from the cache.
#include "tile.cl"
#if TILE_ON_MATRIX_UNITS
#include "tile_on_matrix_units.cl"
#else
#include "tile_by_floats.cl"
#endif

// A thread's way through one side of the cache.
typedef struct {
  uint page;  // of the next tile, looked up ahead
  Patch patches[PART_BLOCKS];
} Reader;

INLINE void look_up(Sources sources, Column column, bool of_keys, uint start, Reader* reader) {
  reader->page = page_of(sources, column.sequence, min(start + thread_place(of_keys).position, column.position));
}

// A patch that the column does not see is left as it was.
INLINE void read_tile(Attention step, Sources sources, Column column, Span span, uint kv_head, bool of_keys, uint start,
                      uint stride, Reader* reader) {
  const Place place = thread_place(of_keys);
  const uint position = start + place.position;
  global const uint4* side = run_of(step, sources, reader->page, position, kv_head) + side_at(step, of_keys);
  look_up(sources, column, of_keys, start + stride, reader);
  if (position >= span.end || position + 8 <= span.first) return;
  UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) {
    const uint quad = place.quad + 8 * b;
    if (padded_quads(step) == state_quads(step) || quad < state_quads(step))
      stream_patch(side_of(step, of_keys), side, position, quad, reader->patches + b);
  }
}

INLINE void start_reader(Sources sources, Column column, bool of_keys, uint start, Reader* reader) {
  look_up(sources, column, of_keys, start, reader);
  UNROLLED for (uint b = 0; b < PART_BLOCKS; ++b) clear_patch(reader->patches + b);
}

// Fills the first `rows` of scratch->heads.
STAGE void prepare_heads(Attention step, Sources sources, Column column, uint index, uint first_head, uint rows,
                         bool stores, local DecodeScratch* scratch) {
  const uint key_head = step.heads + kv_head_of(step, first_head);
  const uint page = page_of(sources, column.sequence, column.position);
  ROLLED for (uint done = 0; done < rows * padded_quads(step); done += GROUP_SIZE) {
    const uint wanted = (done + thread_index()) / padded_quads(step);
    const uint row = min(wanted, rows - 1);
    const uint head = row < GROUP_HEADS ? first_head + row : row == GROUP_HEADS ? key_head : key_head + step.kv_heads;
    float4 x = prepare_quad(step, sources, index, column.position, head, &scratch->shared.preparing, &scratch->lanes);
    if (joins_lanes(row >= GROUP_HEADS))
      x = cache_quad(step, sources, column, page, head, x, stores && row == wanted, &scratch->lanes);
    if (row == wanted) scratch->heads[row][thread_index() % padded_quads(step)] = x;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Attention to the column's own position. It reduces over lanes.
INLINE State own_state(Attention step, uint h, uint quad, local DecodeScratch* scratch) {
  float score = 0;
  UNROLLED for (uint i = 0; i < LARGEST_HEAD / 4; i += 8) {
    if (i < state_quads(step))
      score = dot_add(scratch->heads[h][i + lane_index()], scratch->heads[GROUP_HEADS][i + lane_index()], score);
  }
  score = cap_scores(step, (float4)lanes_sum(score, 8, &scratch->lanes)).x;
  return make_state((float2)(score, 1), scratch->heads[GROUP_HEADS + 1][quad]);
}

// With `stores`, the column joins the cache. With `emits`, it has one split and the result is final; otherwise the
// split's state goes to `split_states`.
STAGE void attend_decode_stage(Attention step, bool stores, bool emits, Sources sources, global float4* split_states,
                               Output out, uint first_head, uint index, uint split, local DecodeScratch* scratch) {
  const Column column = sources.columns[index];
  const uint splits = emits ? 1 : split_count(step, column.position);
  const uint stride = splits * TILE_POSITIONS;
  const uint kv_head = kv_head_of(step, first_head);
  const Span span = {window_start(step, column.position), column.position + !owns_cache(step)};
  // A surplus split of a shallow column starts past the end, and comes out empty.
  const uint first_start = ((split < splits ? span.first : span.end) / TILE_POSITIONS + split) * TILE_POSITIONS;
  const bool takes_own = owns_cache(step) && split == 0;

  Reader keys, values;
  start_reader(sources, column, true, first_start, &keys);
  start_reader(sources, column, false, first_start, &values);
  read_tile(step, sources, column, span, kv_head, true, first_start, stride, &keys);
  read_tile(step, sources, column, span, kv_head, false, first_start, stride, &values);
  if (emits && step.has_sinks) fetch_ahead((global const float4*)sources.sinks + first_head / 4);
  const bool first_of_kv_head = first_head % (step.heads / step.kv_heads) == 0;
  prepare_heads(step, sources, column, index, first_head, GROUP_HEADS + (takes_own ? 2 : 0), stores && first_of_kv_head,
                scratch);

  Walk walk;
  start_walk(step, &walk, scratch);
  ROLLED for (uint start = first_start, turn = 0; start < span.end; start += stride, ++turn) {
    score_tile(step, keys.patches, &walk, scratch);
    read_tile(step, sources, column, span, kv_head, true, start + stride, stride, &keys);
    weigh_tile(step, start, span, turn, values.patches, &walk, scratch);
    read_tile(step, sources, column, span, kv_head, false, start + stride, stride, &values);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  end_walk(step, &walk, scratch);
  barrier(CLK_LOCAL_MEM_FENCE);

  ROLLED for (uint done = 0; done < GROUP_HEADS * state_quads(step); done += GROUP_SIZE) {
    const uint item = done + thread_index();
    const bool active = item < GROUP_HEADS * state_quads(step);
    if (!joins_lanes(active)) continue;
    const uint h = min(item / state_quads(step), GROUP_HEADS - 1u);
    const uint quad = item % state_quads(step);
    State state = merge_all(scratch->softmaxes[h], scratch->shared.sums[h][0] + quad, LARGEST_HEAD / 4, SLICES);
    if (owns_cache(step)) {
      const State own = own_state(step, h, quad, scratch);
      if (takes_own) state = merge(state, own);
    }
    if (emits) {
      emit_state(step, sources.sinks, out, index, first_head + h, quad, state, active, &scratch->lanes);
    } else if (active) {
      global float4* row = split_states + split_state_at(step, index, first_head + h, split);
      row[quad] = state.values;
      if (quad == 0) row[state_quads(step)] = (float4)(state.top, state.total, 0, 0);
    }
  }
}

#ifndef STAGES_ONLY
KERNEL void attend_decode(ARENA, SOURCE_PARAMETERS, global float4* split_states, OUTPUT_PARAMETERS) {
  local DecodeScratch scratch;
  const Attention step = ATTENTION;
  const Sources sources = SOURCE_ARGUMENTS;
  const Output out = OUTPUT_ARGUMENTS;
  attend_decode_stage(step, STORES, EMITS, sources, split_states, out, get_group_id(0) * GROUP_HEADS, get_group_id(1),
                      get_group_id(2), &scratch);
}
#endif
