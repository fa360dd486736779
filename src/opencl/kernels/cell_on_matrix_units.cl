// A cell of the decode skeleton on int8 matrix units, eight columns at a time. Its integer sums are those of dot
// products, and are scaled by the same code, so a column keeps its bits.
//
// A walker is a team. Thread 4g + t reads quads t and t + 4 of lane g's rows and of column g, and is left with the sums
// of those rows for columns 2t and 2t + 1. With two ROW_PARTS it takes only the first or last two rows of lane g % 4.

#define OCTETS ((COLUMNS + 7) / 8)
#define SUMS (2 * OCTETS)

typedef struct {
  CellIndex input;
  bool exists;
  PackedCell packed;
  uint2 codes[OCTETS];
  float2 scales[OCTETS];
} Loaded;

// `run` has a place for each lane of the group's row part.
INLINE void leave_sums(float4 sums, local float4* run) {
  if (ROW_PARTS == 1) run[lane_index()] = sums;
  if (ROW_PARTS == 2) ((local float2*)(run + lane_index() % 4))[lane_index() / 4] = sums.xy;
}

INLINE void load_operands(Projection step, Layout layout, Operands operands, global const uint4* strip, CellIndex cell,
                          Task task, Loaded* loaded) {
  const uint t = thread_index() % 4;
  load_quads(layout, strip, cell, task.row_part * PART_LANES + lane_index() % PART_LANES, lane_index() / PART_LANES * 2,
             t, &loaded->packed);
  const uint woven = step.encoding.woven;
  const uint first = loaded->input.near * woven + (COLUMNS < woven ? task.first_column : 0);
  global const uint2* codes =
      (global const uint2*)(operands.input + woven_codes_at(step.encoding, input_blocks(step))) +
      (4 * (first + lane_index() % COLUMNS) + t);
  global const float2* scales =
      (global const float2*)(operands.input + woven_scales_at(step.encoding, input_blocks(step))) +
      (first / 2 + t % (COLUMNS / 2));
  UNROLLED for (uint i = 0; i < OCTETS; ++i) {
    loaded->codes[i] = codes[4 * woven * loaded->input.far + 32 * i];
    loaded->scales[i] = scales[woven / 2 * loaded->input.far + 4 * i];
  }
}

// `factor` times the sum of each column's codes.
INLINE int4 sum_codes(int factor, uint2 codes) {
  const uint2 bytes = (uint2)((factor & 0xFF) * 0x01010101u);
  return multiply_byte_tiles(bytes, bytes, codes, (int4)0);
}

INLINE uint2 quads_of_row(const Cell* cell, uint row) { return (uint2)(cell->words[row][0], cell->words[row][4]); }

INLINE void multiply_loaded(Projection step, Layout layout, Operands operands, Task task, const Loaded* loaded,
                            float4* sums) {
  Cell cell;
  decode_cell(layout, &loaded->packed, &cell);
  UNROLLED for (uint i = 0; i < OCTETS; ++i) {
    Dots even, odd;
    UNROLLED for (uint h = 0; h < 2; ++h) {
      if (h == 1 && !scales_by_halves(layout)) continue;
      uint2 codes = loaded->codes[i];
      if (scales_by_halves(layout)) codes = h == 0 ? (uint2)(codes.x, 0) : (uint2)(0, codes.y);
      const int4 start = layout.zero_point != 0 ? sum_codes(-layout.zero_point, codes) : (int4)0;
      const int4 code_sums = has_offsets(layout) ? sum_codes(1, codes) : (int4)0;
      const int4 first = multiply_byte_tiles(quads_of_row(&cell, 0), quads_of_row(&cell, 1), codes, start);
      const int4 second =
          ROW_PARTS == 2 ? (int4)0 : multiply_byte_tiles(quads_of_row(&cell, 2), quads_of_row(&cell, 3), codes, start);
      even.rows[h] = (int4)(first.xz, second.xz);
      odd.rows[h] = (int4)(first.yw, second.yw);
      even.code_sums[h] = code_sums.x;
      odd.code_sums[h] = code_sums.y;
    }
    const float2 scales = loaded->exists ? loaded->scales[i] : (float2)0;
    sums[2 * i] = add_dots(layout, &cell, &even, scales.x, sums[2 * i]);
    sums[2 * i + 1] = add_dots(layout, &cell, &odd, scales.y, sums[2 * i + 1]);
  }
}
