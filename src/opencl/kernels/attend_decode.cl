// Decode attention: a work-group takes one split, for GROUP_HEADS query heads that share a KV head, of GROUP_COLUMNS
// columns. Several columns follow each other in one sequence, have no window, and are all deep enough to be split.
//
// Patches go straight to registers, and each side's loads are issued as soon as its last ones are used. The column's
// own key and value are prepared here, by the last split, and never taken from the cache: a patch may be loaded while
// they are stored into it, but their position is masked, and its old and new values are both finite.
#include "tile.cl"
#if TILE_ON_MATRIX_UNITS
#include "tile_on_matrix_units.cl"
#else
#include "tile_by_dots.cl"
#endif

// A thread's way through one side of the cache.
typedef struct {
  uint page;  // of the next tile, looked up ahead
  Patch patches[SIDE_PATCHES];
} Reader;

INLINE void look_up(Sources sources, Column column, bool of_keys, uint start, Reader* reader) {
  reader->page = page_of(sources, column.sequence, min(start + thread_place(of_keys).position, column.position));
}

// A patch that the column does not see is left as it was.
INLINE void read_tile(Attention step, Sources sources, Column column, Span span, uint kv_head, bool of_keys, uint start,
                      uint stride, Reader* reader) {
  const uint position = start + thread_place(of_keys).position;
  global const uint4* side = run_of(step, sources, reader->page, position, kv_head) + side_at(step, of_keys);
  look_up(sources, column, of_keys, start + stride, reader);
  if (position < span.end && position + 8 > span.first) load_patches(step, of_keys, side, position, reader->patches);
}

INLINE void start_reader(Sources sources, Column column, bool of_keys, uint start, Reader* reader) {
  look_up(sources, column, of_keys, start, reader);
  UNROLLED for (uint b = 0; b < SIDE_PATCHES; ++b) clear_patch(reader->patches + b);
}

// Of the heads that a group prepares: its queries, and if it takes the column's own position, the key and the value.
typedef struct {
  uint column;  // within the batch
  uint member;  // the same within the group
  uint first_head;
  uint rows;
  RawQuad next;
  uint4 turns;
} Heads;

INLINE uint head_of_row(Attention step, const Heads* heads, uint wanted) {
  const uint row = min(wanted, heads->rows - 1);
  const uint key_head = step.heads + kv_head_of(step, heads->first_head);
  return row < GROUP_HEADS ? heads->first_head + row : row == GROUP_HEADS ? key_head : key_head + step.kv_heads;
}

INLINE void load_heads(Attention step, Sources sources, uint first_row, Heads* heads) {
  heads->next = load_quad(step, sources, heads->column,
                          head_of_row(step, heads, first_row + thread_index() / padded_quads(step)));
}

// Fills the queries and scratch->own, each round's loads being issued a round ahead.
STAGE void prepare_heads(Attention step, Sources sources, Column column, bool stores, Heads* heads,
                         local DecodeScratch* scratch) {
  const uint round_rows = GROUP_SIZE / padded_quads(step);
  const uint page = page_of(sources, column.sequence, column.position);
  const float4 angles = angles_at(step, heads->turns, column.position);
  ROLLED for (uint done = 0; done < (round_rows < GROUP_HEADS + 2 ? heads->rows : 1); done += round_rows) {
    const uint row = done + thread_index() / padded_quads(step);
    const uint head = head_of_row(step, heads, row);
    const RawQuad raw = heads->next;
    if (round_rows < GROUP_HEADS + 2) load_heads(step, sources, done + round_rows, heads);
    float4 x = prepare_quad(step, head, raw, angles, head_scratch(scratch), &scratch->lanes);
    if (joins_lanes(row >= GROUP_HEADS && row < heads->rows))
      x = cache_quad(step, sources, column, page, head, x, stores && row < heads->rows, &scratch->lanes);
    if (row < heads->rows)
      (row < GROUP_HEADS ? query_of(scratch, heads->member * GROUP_HEADS + row)
                         : scratch->own[heads->member][row - GROUP_HEADS])[own_quad(step)] = x;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Fills scratch->own_scores, with eight threads for each query. `owners` has a bit for each column whose own position
// the group takes.
STAGE void score_own_keys(Attention step, uint owners, local DecodeScratch* scratch) {
  ROLLED for (uint done = 0; done < QUERIES; done += GROUP_SIZE / 8) {
    const uint h = done + cluster_index();
    const bool active = h < QUERIES && (owners >> member_of(h) & 1);
    if (!joins_lanes(active)) continue;
    float4 products = 0;
    UNROLLED for (uint i = 0; i < LARGEST_HEAD / 4; i += 8) {
      const uint quad = i + lane_index();
      if (active && i < state_quads(step))
        products = fma(query_of(scratch, h)[quad], scratch->own[member_of(h)][0][quad], products);
    }
    const float score = cap_scores(step, (float4)lanes_sum(sum4(products), 8, &scratch->lanes)).x;
    if (active && lane_index() == 0) scratch->own_scores[h] = score;
  }
}

// With `stores`, the column joins the cache. With `emits`, it has one split and the result is final; otherwise the
// split's state goes to `split_states`. `index` is the group's first column.
STAGE void attend_decode_stage(Attention step, bool stores, bool emits, Sources sources, global float4* split_states,
                               Output out, uint first_head, uint index, uint split, local DecodeScratch* scratch) {
  const Column earliest = sources.columns[index];
  Heads heads = {index, 0, first_head, GROUP_HEADS + (owns_cache(step) ? 2 : 0)};
  heads.turns = load_turns(step, sources);
  load_heads(step, sources, 0, &heads);
  const uint last_member = GROUP_COLUMNS == 1 ? 0 : min(earliest.batch_size - index, (uint)GROUP_COLUMNS) - 1;
  Column column = earliest;
  column.position += last_member;
  const uint splits = emits ? 1 : split_count(step, column.position);
  const uint stride = splits * TILE_POSITIONS;
  const uint kv_head = kv_head_of(step, first_head);
  const Span span = {window_start(step, column.position), column.position + !owns_cache(step),
                     earliest.position + !owns_cache(step)};
  // A surplus split of a shallow column starts past the end, and comes out empty.
  const uint first_start = ((split < splits ? span.first : span.end) / TILE_POSITIONS + split) * TILE_POSITIONS;

  Reader keys, values;
  start_reader(sources, column, true, first_start, &keys);
  start_reader(sources, column, false, first_start, &values);
  read_tile(step, sources, column, span, kv_head, true, first_start, stride, &keys);
  read_tile(step, sources, column, span, kv_head, false, first_start, stride, &values);
  if (emits && step.has_sinks) fetch_ahead((global const float4*)sources.sinks + first_head / 4);
  const bool first_of_kv_head = first_head % (step.heads / step.kv_heads) == 0;
  uint owners = 0;
  ROLLED for (uint member = 0; member < GROUP_COLUMNS; ++member) {
    Column own = earliest;
    own.position += min(member, last_member);
    const bool takes_own = owns_cache(step) && (emits || split == split_count(step, own.position) - 1);
    owners |= (uint)takes_own << member;
    heads.column = index + min(member, last_member);
    heads.member = member;
    heads.rows = GROUP_HEADS + (takes_own ? 2 : 0);
    if (member > 0) load_heads(step, sources, 0, &heads);
    prepare_heads(step, sources, own, stores && first_of_kv_head, &heads, scratch);
  }
  if (owns_cache(step)) score_own_keys(step, owners, scratch);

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

  ROLLED for (uint done = 0; done < QUERIES * state_quads(step); done += GROUP_SIZE) {
    const uint item = done + thread_index();
    const bool active = item < (last_member + 1) * GROUP_HEADS * state_quads(step);
    if (!joins_lanes(active)) continue;
    const uint h = min(item / state_quads(step), QUERIES - 1u);
    const uint member = member_of(h);
    const uint head = first_head + h - member * GROUP_HEADS;
    const uint quad = item % state_quads(step);
    State state = merge_all(scratch->softmaxes[h], sums_of(scratch, h, 0) + quad, LARGEST_HEAD / 4, SLICES);
    if (owners >> member & 1)
      state = merge(state, make_state((float2)(scratch->own_scores[h], 1), scratch->own[member][1][quad]));
    if (emits) {
      emit_state(step, sources.sinks, out, index + member, head, quad, state, active, &scratch->lanes);
    } else if (active) {
      global float4* row = split_states + split_state_at(step, index + member, head, split);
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
  attend_decode_stage(step, STORES, EMITS, sources, split_states, out, get_group_id(0) * GROUP_HEADS,
                      get_group_id(1) * GROUP_COLUMNS, get_group_id(2), &scratch);
}
#endif
