// MXFP4 matrices with experts, a thread to a row. docs/kernel-libraries.md gives the arguments and the layouts.

#define STRIP_ROWS 32

// A group has a thread for each row of its strips. The last group may reach past the matrix.
uint own_strip(void) { return (get_group_id(1) * get_local_size(0) + get_local_id(0)) / STRIP_ROWS; }
uint own_row(void) { return get_local_id(0) % STRIP_ROWS; }

// The sum of the levels of 16 four-bit codes times 16 input codes.
int dot_levels(uchar16 codes, char16 inputs) {
  const char16 levels = (char16)(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);
  const int16 products = convert_int16(shuffle(levels, codes)) * convert_int16(inputs);
  const int8 eight = products.lo + products.hi;
  const int4 four = eight.lo + eight.hi;
  return four.x + four.y + four.z + four.w;
}

// Writes this thread's row for one pair. The sum depends on no other pair, so it has the same bits in any batch.
void multiply_pair(global uint4* arena, global const uint4* weights, uint4 matrix, uint4 input, uint4 routing,
                   uint4 output, uint pair, uint expert) {
  const uint strips = matrix.y, strip_size = matrix.z, blocks = matrix.w;
  const uint column_size = input.y, codes_at = input.z, rank_blocks = input.w;
  const uint used = routing.x;
  const uint all_strips = output.y, first_strip = output.z;

  const uint strip = own_strip(), row = own_row();
  if (strip >= strips) return;

  global const uint4* codes = weights + matrix.x + (expert * strips + strip) * strip_size;
  global const uchar* exponents = (global const uchar*)(codes + blocks * STRIP_ROWS);
  global const uint4* column = arena + input.x + pair / used * column_size;

  float sum = 0;
  for (uint b = 0; b < blocks; ++b) {
    const uint t = (row / 4 + 2 * b) % 8;
    const uchar16 nibbles = as_uchar16(codes[b * STRIP_ROWS + row % 4 * 8 + t]);
    const uint n = pair % used * rank_blocks + b;
    const int block_sum = dot_levels(nibbles & (uchar)15, as_char16(column[codes_at + 2 * n])) +
                          dot_levels(nibbles >> (uchar)4, as_char16(column[codes_at + 2 * n + 1]));
    sum += ldexp(as_float(column[n].x) * block_sum, exponents[b * STRIP_ROWS + row] - 128);
  }
  ((global float*)(arena + output.x))[(pair * all_strips + first_strip + strip) * STRIP_ROWS + row] = sum;
}

// Up to 16 tokens: a group takes one pair.
kernel void example_mxfp4_decode(global uint4* arena, global const uint4* weights, uint4 matrix, uint4 input,
                                 uint4 routing, uint4 output) {
  global const uint* choices = (global const uint*)(arena + routing.y);
  const uint pair = get_group_id(0);
  multiply_pair(arena, weights, matrix, input, routing, output, pair, choices[2 * pair]);
}

// Prompts: a group takes a run of pairs with one expert, which may be empty. A fast kernel would decode each block of
// weights once for the whole run.
kernel void example_mxfp4_prefill(global uint4* arena, global const uint4* weights, uint4 matrix, uint4 input,
                                  uint4 routing, uint4 output) {
  global const uint* order = (global const uint*)(arena + routing.z);
  global const uint* run = (global const uint*)(arena + routing.w) + 3 * get_group_id(0);
  const uint expert = run[0], first = run[1], count = run[2];
  for (uint i = 0; i < count; ++i) {
    multiply_pair(arena, weights, matrix, input, routing, output, order[first + i], expert);
  }
}
