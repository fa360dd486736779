// Looks up each column's token in a packed table, and notes it in the sequence's history. A thread makes four values.
#include "activations.cl"
#include "column.cl"
#include "formats.cl"

// Masks where it could index, which would move the cell out of registers.
INLINE float4 table_quad(Layout layout, global const uint4* strip, uint strip_row, uint quad) {
  const uint row = strip_row % 4;
  PackedCell packed;
  Cell cell;
  load_cell(layout, strip, cell_index(quad / (layout.quantized ? 8 : 2), 0), strip_row / 4, &packed);
  decode_cell(layout, &packed, &cell);

  uint4 words = 0;
  UNROLLED for (uint r = 0; r < 4; ++r) {
    UNROLLED for (uint q = 0; q < 8; ++q) {
      const uint* w = cell.words[r] + q / 4 * 4;
      const uint mask = r == row && q == (layout.quantized ? quad % 8 : quad % 2 * 4) ? ~0u : 0;
      words |= mask & (layout.quantized ? (uint4)cell.words[r][q] : (uint4)(w[0], w[1], w[2], w[3]));
    }
  }
  if (!layout.quantized) return as_float4(words);
  const bool second_half = quad % 8 >= 4;
  const float scale = of_four(second_half ? cell.scales[1] : cell.scales[0], row);
  const float offset = has_offsets(layout) ? of_four(second_half ? cell.offsets[1] : cell.offsets[0], row) : 0.0f;
  return scale * convert_float4(convert_int4(as_char4(words.x)) - layout.zero_point) + offset;
}

// `table` holds the strips from first_strip up to end_strip. Other tokens are left to the launch that has theirs.
STAGE void embed_stage(Layout layout, global const uint4* table, uint first_strip, uint end_strip, uint token,
                       float scale, Output out, uint group, uint column, local Lanes* lanes) {
  const uint quad = group * GROUP_SIZE + thread_index();
  const uint strip = token / 32;
  const bool active = quad < out.blocks * 8 && strip >= first_strip && strip < end_strip;
  float4 values = 0;
  if (active) values = scale * table_quad(layout, table + (strip - first_strip) * layout.strip_size, token % 32, quad);
  emit(out, column, quad / 8, values, active, lanes);
}

#ifndef STAGES_ONLY
// `numbers` are the first strip, the end strip, the columns and the context's length.
KERNEL void embed(ARENA, global const uint4* table, global int* history, uint4 numbers, OUTPUT_PARAMETERS) {
  local Lanes lanes;
  const Layout layout = LAYOUT;
  const Output out = OUTPUT_ARGUMENTS;
  const Column column = IN_ARENA(Column, numbers.z)[get_group_id(1)];
  if (get_global_id(0) == 0) history[column.sequence * numbers.w + column.position] = column.token;
  embed_stage(layout, table, numbers.x, numbers.y, column.token, SCALE, out, get_group_id(0), get_group_id(1), &lanes);
}
#endif
