// The primitives of matrix units. A team is 32 adjacent threads, and thread 4g + t of it holds
//
//   of the left operand    rows g and g + 8     a quarter of the terms, in two words for each row
//   of the right operand   column g             the same quarter, in two words
//   of the sums            rows g and g + 8     columns 2t and 2t + 1
//
// A word is four signed bytes, two 16-bit terms or one float, of which 11 bits count.
#include "primitives.cl"

typedef enum { TERMS_HALF, TERMS_BFLOAT, TERMS_FLOAT } Terms;

#define BOTH_HALVES(bits) ((bits) * 0x10001u)

// Of a team's columns, the one that this thread's sums `c` belong to.
INLINE uint sums_column(uint c) { return c / 2 * 8 + thread_index() % 4 * 2 + c % 2; }

#if HAS_PTX
// `sums` is (upper row, upper row, lower row, lower row).
INLINE float4 multiply_tiles(Terms terms, uint2 upper, uint2 lower, uint2 column, float4 sums) {
  float a = sums.x, b = sums.y, c = sums.z, d = sums.w;
#define MULTIPLY(shape, type)                                          \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "             \
               "{%8, %9}, {%0, %1, %2, %3};"                           \
               : "+f"(a), "+f"(b), "+f"(c), "+f"(d)                    \
               : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y))
  if (terms == TERMS_HALF) MULTIPLY("m16n8k16", "f16");
  if (terms == TERMS_BFLOAT) MULTIPLY("m16n8k16", "bf16");
  if (terms == TERMS_FLOAT) MULTIPLY("m16n8k8", "tf32");
  return (float4)(a, b, c, d);
}

INLINE int4 multiply_byte_tiles(uint2 upper, uint2 lower, uint2 column, int4 sums) {
  int a, b, c, d;
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%10, %11, %12, %13};"
      : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y), "r"(sums.x), "r"(sums.y),
        "r"(sums.z), "r"(sums.w));
  return (int4)(a, b, c, d);
}

// For values known to be in range.
INLINE uint pack_halves(float2 values) {
  uint bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(values.y), "f"(values.x));
  return bits;
}

INLINE uint fma_bfloats(uint a, uint b, uint c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

INLINE uint fma_halves(uint a, uint b, uint c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// (bits & mask) | others, which the compiler would make two instructions of.
INLINE uint mask_and_set(uint bits, uint mask, uint others) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "r"(mask), "r"(others));
  return bits;
}

INLINE float read_from_team(float value, uint thread) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(thread));
  return value;
}
#endif

// Adds to four rows of two columns. Each of `rows` is one row's two words.
INLINE void multiply_four_rows(Terms terms, const uint2* rows, uint2 column, float4* even, float4* odd) {
  const float4 first = multiply_tiles(terms, rows[0], rows[1], column, (float4)(even->x, odd->x, even->y, odd->y));
  const float4 second = multiply_tiles(terms, rows[2], rows[3], column, (float4)(even->z, odd->z, even->w, odd->w));
  *even = (float4)(first.xz, second.xz);
  *odd = (float4)(first.yw, second.yw);
}
