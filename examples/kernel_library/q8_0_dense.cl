// Q8_0 matrices without experts, a thread to a row. docs/kernel-libraries.md gives the arguments and the layouts.

#define STRIP_ROWS 32
#define GROUP_COLUMNS 4  // kGroupColumns in library.cpp

// The sum of the products of 16 signed bytes each.
int dot_bytes(uint4 a, uint4 b) {
  const int16 products = convert_int16(as_char16(a)) * convert_int16(as_char16(b));
  const int8 eight = products.lo + products.hi;
  const int4 four = eight.lo + eight.hi;
  return four.x + four.y + four.z + four.w;
}

// Serves prompts and small batches alike. Without experts a pair is a column, so `routing` is not needed.
kernel void example_q8_0(global uint4* arena, global const uint4* weights, uint4 matrix, uint4 input, uint4 routing,
                         uint4 output) {
  const uint strips = matrix.y, strip_size = matrix.z, blocks = matrix.w;
  const uint column_size = input.y, codes_at = input.z;
  const uint all_strips = output.y, first_strip = output.z, pairs = output.w;

  // A group has a thread for each row of its strips. The last group may reach past the matrix.
  const uint strip = (get_group_id(1) * get_local_size(0) + get_local_id(0)) / STRIP_ROWS;
  const uint row = get_local_id(0) % STRIP_ROWS;
  if (strip >= strips) return;

  global const uint4* codes = weights + matrix.x + strip * strip_size;
  global const half* scales = (global const half*)(codes + blocks * 2 * STRIP_ROWS);
  global float* sums = (global float*)(arena + output.x);

  const uint first = get_group_id(0) * GROUP_COLUMNS;
  const uint end = min(first + GROUP_COLUMNS, pairs);
  for (uint pair = first; pair < end; ++pair) {
    global const uint4* column = arena + input.x + pair * column_size;
    // Every column adds its blocks in one order, so its sum has the same bits in any batch.
    float sum = 0;
    for (uint b = 0; b < blocks; ++b) {
      const uint t = (row / 4 + 2 * b) % 8;
      int block_sum = 0;
      for (uint h = 0; h < 2; ++h) {
        block_sum += dot_bytes(codes[b * 2 * STRIP_ROWS + (row % 4 * 2 + h) * 8 + t], column[codes_at + 2 * b + h]);
      }
      sum += vload_half(b * STRIP_ROWS + row, scales) * as_float(column[b].x) * block_sum;
    }
    sums[(pair * all_strips + first_strip + strip) * STRIP_ROWS + row] = sum;
  }
}
