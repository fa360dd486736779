// How a stage hands its result on.
//
// Plain values are [column][blocks * 32] floats. Where a projection reads the result, the stage that makes it also
// encodes it, already multiplied by the gains of that projection's norm. An encoded column is, in 16-byte vectors:
//
//   headers  [blocks]     the block's scale, the sums of its two halves' codes, its sum of squares before the gains
//   codes    [blocks][2]  32 int8 values, if quantized weights read it
//   floats   [blocks][8]  32 floats, if float weights read it
//
// What is left of the norm is one factor for the column, which the reader applies to its sums.
#include "lanes.cl"

typedef struct {
  bool codes;
  bool floats;
} Encoding;

INLINE uint floats_at(Encoding encoding, uint blocks) { return blocks * (encoding.codes ? 3 : 1); }
INLINE uint encoded_size(Encoding encoding, uint blocks) {
  return floats_at(encoding, blocks) + (encoding.floats ? 8 * blocks : 0);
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

#define OUTPUT_PARAMETERS \
  global float4 *output_values, global uint4 *output_encoded, global const float4 *output_gains, uint output_blocks
#define OUTPUT_ARGUMENTS \
  { NEEDS, output_values, output_encoded, output_gains, output_blocks }

// Writes one block, of which each of eight adjacent threads holds four values. It reduces over lanes; threads
// that only take part in that pass `active` as false.
INLINE void emit(Output out, uint column, uint block, float4 values, bool active, local Lanes* lanes) {
  const Encoding encoding = out.needs.encoding;
  const uint lane = thread_index() % 8;
  const uint quad = block * 8 + lane;
  if (out.needs.values && active) out.values[column * out.blocks * 8 + quad] = values;
  if (!encoding.codes && !encoding.floats) return;

  global uint4* encoded = out.encoded + column * encoded_size(encoding, out.blocks);
  global uint* header = (global uint*)(encoded + block);
  const float squares = lanes_sum(dot_add(values, values, 0), 8, lanes);
  if (out.needs.gains && active) values *= out.gains[quad];
  if (encoding.floats && active) encoded[floats_at(encoding, out.blocks) + quad] = as_uint4(values);
  if (lane == 0 && active) header[3] = as_uint(squares);
  if (!encoding.codes) return;

  const float largest = lanes_max(max4(fabs(values)), lanes);
  const float4 codes = rint(values * (largest > 1e-30f ? 127.0f / largest : 0.0f));
  const float half_sum = lanes_sum(sum4(codes), 4, lanes);
  if (!active) return;
  ((global uint*)(encoded + out.blocks))[quad] = as_uint(convert_char4(convert_int4(codes)));
  if (lane % 4 == 0) header[1 + lane / 4] = as_uint((int)half_sum);
  // Codes cannot hold a NaN, so the scale carries it on.
  if (lane == 0) header[0] = as_uint(isnan(squares) ? squares : largest * (1.0f / 127));
}
