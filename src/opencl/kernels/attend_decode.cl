// Decode attention: a work-group takes one split of one column, for GROUP_HEADS query heads that share a KV head.
//
// For scores, a thread is one position of the tile and four chunks of its key. For values, it is four positions (a
// slice) and one chunk, with a softmax state of its own, so a tile needs no reduction; the slices merge at the end.
// The column's own key and value are prepared here and never read back from the cache. Each tile's loads are issued
// a turn ahead.
#include "softmax_state.cl"

typedef struct {
  float4 queries[GROUP_HEADS][LARGEST_HEAD / 4];
  uint4 own[2][LARGEST_HEAD / 8];  // the column's key and value
  float4 scores[GROUP_HEADS][GROUP_SIZE / 4];
  float4 slices[GROUP_SIZE / 4 * 9];
  float4 runs[MERGE_RUNS * (LARGEST_HEAD / 4 + 1)];
  Lanes lanes;
} DecodeScratch;

// A slice's state for one head and one chunk.
typedef struct {
  float top;
  float total;
  float4 low;
  float4 high;
} SliceState;

// Where this thread works within each tile.
typedef struct {
  uint key_slot;
  uint key_chunk;  // the first of four
  uint slice;
  uint value_chunk;
} Place;

INLINE Place thread_place(Attention step) {
  const uint padded_chunks = step.padded_size / 8;
  const Place place = {thread_index() % tile_positions(step), thread_index() / tile_positions(step) * 4,
                       thread_index() / padded_chunks, thread_index() % padded_chunks};
  return place;
}

INLINE void load_keys(Attention step, Sources sources, Column column, uint kv_head, uint tile_start, uint4* keys) {
  const Place place = thread_place(step);
  const uint position = tile_start + place.key_slot;
  global const uint4* page = page_of(step, sources, column.sequence, min(position, column.position), kv_head);
  UNROLLED for (uint i = 0; i < 4; ++i) {
    const bool cached =
        position < column.position && (step.head_size == step.padded_size || place.key_chunk + i < chunks(step));
    keys[i] = cached ? page[key_at(position, place.key_chunk) + i * PAGE_POSITIONS] : (uint4)0;
  }
}

INLINE void load_values(Attention step, Sources sources, Column column, uint kv_head, uint tile_start, uint4* values) {
  const Place place = thread_place(step);
  const uint position = tile_start + 4 * place.slice;
  global const uint4* page = page_of(step, sources, column.sequence, min(position, column.position), kv_head);
  UNROLLED for (uint i = 0; i < 4; ++i) {
    const bool cached = position + i < column.position && place.value_chunk < chunks(step);
    values[i] = cached ? page[value_at(step, position, place.value_chunk) + i * chunks(step)] : (uint4)0;
  }
}

STAGE void prepare_heads(Attention step, Sources sources, Column column, uint index, uint first_head, bool stores,
                         local DecodeScratch* scratch) {
  const uint pairs = step.padded_size / 2;
  ROLLED for (uint done = 0; done < (GROUP_HEADS + 2) * pairs; done += GROUP_SIZE) {
    const uint row = (done + thread_index()) / pairs;  // the queries, the key, the value
    const uint pair = (done + thread_index()) % pairs;
    if (!joins_lanes(row < GROUP_HEADS + 2)) continue;
    const uint key_head = step.heads + kv_head_of(step, first_head);
    const uint head = row < GROUP_HEADS ? first_head + row : row == GROUP_HEADS ? key_head : key_head + step.kv_heads;
    const float2 x = prepare_pair(step, sources, index, column.position, head, pair, &scratch->lanes);
    if (row < GROUP_HEADS) {
      ((local float2*)scratch->queries[row])[pair] = x;
    } else if (row < GROUP_HEADS + 2) {
      const uint halves = narrow_to_halves(x);
      ((local uint*)scratch->own[row - GROUP_HEADS])[pair] = halves;
      if (stores) store_pair(step, sources, column, head, pair, halves);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Leaves this thread's share of its position's scores in local memory.
INLINE void score_keys(Attention step, Column column, uint tile_start, const uint4* keys,
                       local DecodeScratch* scratch) {
  const Place place = thread_place(step);
  float scores[GROUP_HEADS];
  UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) scores[h] = 0;
  UNROLLED for (uint i = 0; i < 4; ++i) {
    const uint chunk = place.key_chunk + i;
    const uint4 key = tile_start + place.key_slot == column.position ? scratch->own[0][chunk] : keys[i];
    const float4 low = widen_four(key.xy);
    const float4 high = widen_four(key.zw);
    UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) {
      scores[h] =
          dot_add(high, scratch->queries[h][2 * chunk + 1], dot_add(low, scratch->queries[h][2 * chunk], scores[h]));
    }
  }
  UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h)((local float*)scratch->scores[h])[thread_index()] = scores[h];
}

INLINE void weigh_values(Attention step, Column column, uint tile_start, const uint4* values, SliceState* states,
                         local DecodeScratch* scratch) {
  const Place place = thread_place(step);
  const uint position = tile_start + 4 * place.slice;
  const int4 masked = position + (uint4)(0, 1, 2, 3) > column.position;
  float4 weights[GROUP_HEADS];
  UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) {
    float4 scores = 0;
    UNROLLED for (uint share = 0; share < LARGEST_HEAD / 32; ++share) {
      if (share < step.padded_size / 32) scores += scratch->scores[h][share * tile_positions(step) / 4 + place.slice];
    }
    const float top = fmax(states[h].top, max4(select(scores, (float4)LOWEST, masked)));
    const float fade = power_of_two(states[h].top - top);
    weights[h] = select(power_of_two(scores - top), (float4)0, masked);
    states[h].top = top;
    states[h].total = fma(states[h].total, fade, sum4(weights[h]));
    states[h].low *= fade;
    states[h].high *= fade;
  }
  UNROLLED for (uint i = 0; i < 4; ++i) {
    const uint4 value = position + i == column.position ? scratch->own[1][place.value_chunk] : values[i];
    const float4 low = widen_four(value.xy);
    const float4 high = widen_four(value.zw);
    UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) {
      const float4 weight = of_four(weights[h], i);
      states[h].low = fma(weight, low, states[h].low);
      states[h].high = fma(weight, high, states[h].high);
    }
  }
}

// The first state_quads() threads get the result.
STAGE State merge_slices(Attention step, SliceState own, local DecodeScratch* scratch) {
  const Place place = thread_place(step);
  local float4* row = scratch->slices + place.slice * state_size(step);
  row[2 * place.value_chunk] = own.low;
  row[2 * place.value_chunk + 1] = own.high;
  if (place.value_chunk == 0) row[state_quads(step)] = (float4)(own.top, own.total, 0, 0);
  barrier(CLK_LOCAL_MEM_FENCE);
  const uint run = thread_index() / state_quads(step);
  const uint count = tile_positions(step) / 4 / merge_runs(step);
  State state = empty_state();
  if (run < merge_runs(step)) {
    state =
        merge_rows(step, scratch->slices + run * count * state_size(step), count, thread_index() % state_quads(step));
  }
  return merge_across_runs(step, state, scratch->runs);
}

// With `stores`, the column joins the cache. With `emits`, it has one split and the result is final; otherwise the
// split's state goes to `split_states`.
STAGE void attend_decode_stage(Attention step, bool stores, bool emits, Sources sources, global float4* split_states,
                               Output out, uint first_head, uint index, uint split, local DecodeScratch* scratch) {
  const Column column = sources.columns[index];
  const uint splits = emits ? 1 : split_count(step, column.position);
  const uint stride = splits * tile_positions(step);
  const uint kv_head = kv_head_of(step, first_head);
  // A surplus split of a shallow column starts past the end, and comes out empty.
  const uint first_start = split < splits ? split * tile_positions(step) : column.position + 4 & ~3u;

  uint4 keys[4];
  uint4 values[4];
  load_keys(step, sources, column, kv_head, first_start, keys);
  load_values(step, sources, column, kv_head, first_start, values);
  const bool first_of_kv_head = first_head % (step.heads / step.kv_heads) == 0;
  prepare_heads(step, sources, column, index, first_head, stores && first_of_kv_head && split == 0, scratch);

  SliceState states[GROUP_HEADS];
  UNROLLED for (uint h = 0; h < GROUP_HEADS; ++h) {
    const SliceState empty = {LOWEST, 0, (float4)0, (float4)0};
    states[h] = empty;
  }
  ROLLED for (uint start = first_start; start <= column.position; start += stride) {
    const bool last = start + stride > column.position;
    score_keys(step, column, start, keys, scratch);
    if (!last) load_keys(step, sources, column, kv_head, start + stride, keys);
    barrier(CLK_LOCAL_MEM_FENCE);
    weigh_values(step, column, start, values, states, scratch);
    if (!last) load_values(step, sources, column, kv_head, start + stride, values);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  ROLLED for (uint h = 0; h < GROUP_HEADS; ++h) {
    const State state = merge_slices(step, states[0], scratch);
    UNROLLED for (uint i = 1; i < GROUP_HEADS; ++i) {
      const SliceState later = {states[i].top, states[i].total, states[i].low, states[i].high};
      states[i - 1] = later;
    }
    if (emits) {
      emit_state(step, out, index, first_head + h, state, &scratch->lanes);
    } else if (thread_index() < state_quads(step)) {
      global float4* row = split_states + split_state_at(step, index, first_head + h, split);
      row[thread_index()] = state.values;
      if (thread_index() == 0) row[state_quads(step)] = (float4)(state.top, state.total, 0, 0);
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
