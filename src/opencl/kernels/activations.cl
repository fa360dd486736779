// How a stage hands its result on.
//
// Plain values are [column][blocks * 32] floats. Where a projection reads the result, the stage that makes it also
// encodes it, already multiplied by the gains of that projection's norm. An encoded column is, in 16-byte vectors:
//
//   headers  [blocks]     the block's scale, the sums of its two halves' codes, its sum of squares before the gains;
//                         without codes, only that last word
//   codes    [blocks][2]  32 int8 values, if dot products with quantized weights read it
//   bfloats  [blocks][4]  32 bf16 values, each four in the order 0, 2, 1, 3, if matrix units with such weights do
//   floats   [blocks][8]  32 floats, if float weights read it
//
// Each of these is padded to a multiple of eight blocks and of 128 bytes. What is left of the norm is one factor for
// the column, which the reader applies to its sums.
//
// Where int8 matrix units read a batch, its columns are followed by two planes that weave them together:
//
//   codes    [blocks][columns][8] words, in the order 0, 4, 1, 5, 2, 6, 3, 7
//   scales   [blocks][columns] floats
#include "lanes.cl"
#if HAS_MATRIX_UNITS
#include "matrix_units.cl"
#endif

typedef struct {
  bool codes;
  bool bfloats;
  bool floats;
  uint woven;  // columns, or zero
} Encoding;

INLINE uint whole_eights(uint count) { return (count + 7) / 8 * 8; }
INLINE uint square_at(Encoding encoding, uint block) { return encoding.codes ? 4 * block + 3 : block; }  // in words
INLINE uint codes_at(Encoding encoding, uint blocks) {
  return whole_eights(encoding.codes ? blocks : (blocks + 3) / 4);
}
INLINE uint bfloats_at(Encoding encoding, uint blocks) {
  return codes_at(encoding, blocks) + (encoding.codes ? 2 * whole_eights(blocks) : 0);
}
INLINE uint floats_at(Encoding encoding, uint blocks) {
  return bfloats_at(encoding, blocks) + (encoding.bfloats ? 4 * whole_eights(blocks) : 0);
}
INLINE uint encoded_size(Encoding encoding, uint blocks) {
  return floats_at(encoding, blocks) + (encoding.floats ? 8 * whole_eights(blocks) : 0);
}

INLINE uint woven_codes_at(Encoding encoding, uint blocks) { return encoding.woven * encoded_size(encoding, blocks); }
INLINE uint woven_scales_at(Encoding encoding, uint blocks) {
  return woven_codes_at(encoding, blocks) + 2 * encoding.woven * blocks;
}

// What later steps need of a result.
typedef struct {
  bool values;
  bool gains;
  Encoding encoding;
} Needs;

typedef struct {
  Needs needs;
  global float4* values;
  global uint4* encoded;
  global const float4* gains;
  uint blocks;
} Output;

#define OUTPUT_PARAMETERS uint4 output
#define OUTPUT_ARGUMENTS \
  {NEEDS, IN_ARENA(float4, output.x), IN_ARENA(uint4, output.y), IN_ARENA(float4, output.z), output.w}

// Writes one block, of which each of eight lanes holds four values. It reduces over lanes; threads
// that only take part in that pass `active` as false.
INLINE void emit(Output out, uint column, uint block, float4 values, bool active, local Lanes* lanes) {
  const Encoding encoding = out.needs.encoding;
  const uint lane = lane_index();
  const uint quad = block * 8 + lane;
  const float4 gains = out.needs.gains && active ? out.gains[quad] : (float4)1;
  if (out.needs.values && active) out.values[column * out.blocks * 8 + quad] = values;
  if (!encoding.codes && !encoding.bfloats && !encoding.floats && !encoding.woven) return;

  global uint4* encoded = out.encoded + column * encoded_size(encoding, out.blocks);
  global uint* header = (global uint*)(encoded + block);
  const float squares = lanes_sum(dot_add(values, values, 0), 8, lanes);
  values *= gains;
  if (encoding.floats && active) encoded[floats_at(encoding, out.blocks) + quad] = as_uint4(values);
  if (encoding.bfloats && active) {
    ((global uint2*)(encoded + bfloats_at(encoding, out.blocks)))[quad] =
        (uint2)(narrow_to_bfloats(values.x, values.z), narrow_to_bfloats(values.y, values.w));
  }
  if (lane == 0 && active) ((global float*)encoded)[square_at(encoding, block)] = squares;
  if (!encoding.codes && !encoding.woven) return;

  const float largest = lanes_max(max4(fabs(values)), lanes);
  const float4 codes = rint(values * (largest > 1e-30f ? 127.0f / largest : 0.0f));
  const float half_sum = encoding.codes ? lanes_sum(sum4(codes), 4, lanes) : 0;
  if (!active) return;
  const uint word = as_uint(convert_char4(convert_int4(codes)));
  const float scale = isnan(squares) ? squares : largest * (1.0f / 127);  // codes cannot hold a NaN
  if (encoding.codes) {
    ((global uint*)(encoded + codes_at(encoding, out.blocks)))[quad] = word;
    if (lane % 4 == 0) header[1 + lane / 4] = as_uint((int)half_sum);
    if (lane == 0) header[0] = as_uint(scale);
  }
  if (encoding.woven) {
    const uint place = block * encoding.woven + column;
    ((global uint*)(out.encoded + woven_codes_at(encoding, out.blocks)))[8 * place + lane % 4 * 2 + lane / 4] = word;
    if (lane == 0) ((global float*)(out.encoded + woven_scales_at(encoding, out.blocks)))[place] = scale;
  }
}
