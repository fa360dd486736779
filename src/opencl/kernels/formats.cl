// Reads weights in the packed layout (src/steps/packed_layout.h). A thread is one lane: it reads four rows of a cell.
// The host defines the SCALING_ constants, and STREAMS_WEIGHTS where a launch reads each weight once.
#include "primitives.cl"

// Always a compile-time constant, so that only one format's code is left. Offsets count vectors of 16 bytes.
typedef struct {
  uint format;
  bool quantized;
  bool bfloat;
  uint low_words;
  uint high_words;
  uint scale_bytes;
  uint shared_bytes;
  uint scaling;
  int zero_point;
  bool signed_codes;
  bool has_levels;
  bool tiny_floats;  // the levels are those of E2M1, doubled
  uint levels[4];
  uint cells;
  uint high_at;
  uint scales_at;
  uint shared_at;
  uint strip_size;
} Layout;

// As loaded. Loading and decoding are apart so that many loads can be in flight.
typedef struct {
  uint low[32];
  uint high[8];
  uint4 scales;
  uint4 shared;
} PackedCell;

// A weight in half h of a row is scales[h] * (code - zero_point) + offsets[h]. The float4s run over the rows.
// In a float format, `words` are the weights themselves.
typedef struct {
  uint words[4][8];
  float4 scales[2];
  float4 offsets[2];
} Cell;

INLINE bool scales_by_halves(Layout layout) {
  return layout.scaling == SCALING_HALF_FACTORS || layout.scaling == SCALING_HALF_FACTORS_OFFSETS;
}

INLINE bool has_offsets(Layout layout) {
  return layout.scaling == SCALING_SCALE_OFFSET || layout.scaling == SCALING_FACTOR_OFFSET ||
         layout.scaling == SCALING_HALF_FACTORS_OFFSETS;
}

// With READS_IMAGE, codes come through an image over the weights' buffer, which starts at `origin`. An image cannot be
// kept in a struct, so it leads the arguments of each function on its way.
#if READS_IMAGE
#define IMAGE_OF_KERNEL , read_only image1d_buffer_t image
#define IMAGE_OVER(buffer) image, buffer,
#define IMAGE_PARAMETERS read_only image1d_buffer_t image, global const uint4 *origin,
#else
#define IMAGE_OF_KERNEL
#define IMAGE_OVER(buffer)
#define IMAGE_PARAMETERS
#endif
#define IMAGE IMAGE_OVER(origin)

INLINE void load_words(IMAGE_PARAMETERS global const uint4* address, uint* words) {
#if READS_IMAGE
  const uint4 vector = read_imageui(image, (int)(address - origin));
#else
  const uint4 vector = STREAMS_WEIGHTS ? load_once(address) : *address;
#endif
  words[0] = vector.x;
  words[1] = vector.y;
  words[2] = vector.z;
  words[3] = vector.w;
}

// One field of `bytes` bytes for each of four rows, still joined.
INLINE uint4 load_fields(global const uint4* plane, uint near, uint far, uint bytes) {
  if (bytes == 1) return (uint4)(((global const uint*)plane + near)[far], 0, 0, 0);
  if (bytes == 2) return (uint4)(((global const uint2*)plane + near)[far], 0, 0);
  return bytes == 4 ? (plane + near)[far] : (uint4)0;
}

// Each row's field in the low bits of its own word. Higher bits are unspecified.
INLINE uint4 split_fields(uint4 joined, uint bytes) {
  if (bytes == 1) return joined.xxxx >> (uint4)(0, 8, 16, 24);
  return bytes == 2 ? joined.xxyy >> (uint4)(0, 16, 0, 16) : joined;
}

// A cell's number, as near + far. The latter is a multiple of eight, so where it is a constant, so is the distance in
// each plane, and many cells share the arithmetic for their addresses.
typedef struct {
  uint near;
  uint far;
} CellIndex;

INLINE CellIndex cell_index(uint first, uint further) {
  const CellIndex index = {first + further % 8, further / 8 * 8};
  return index;
}

INLINE void load_scales(Layout layout, global const uint4* strip, CellIndex cell, uint lane, PackedCell* packed) {
  packed->scales = load_fields(strip + layout.scales_at, cell.near * 8 + lane, cell.far * 8, layout.scale_bytes);
  packed->shared = load_fields(strip + layout.shared_at, cell.near / 8 * 8 + lane, cell.far, layout.shared_bytes);
}

// The first vector of a lane's share of a cell, in a plane of `words` words a row.
INLINE global const uint4* lane_record(global const uint4* plane, uint words, CellIndex cell, uint lane) {
  return plane + (cell.near * words * 8 + (lane + 2 * cell.near) % 8) + cell.far * words * 8;
}

INLINE void load_cell(IMAGE_PARAMETERS Layout layout, global const uint4* strip, CellIndex cell, uint lane,
                      PackedCell* packed) {
  global const uint4* low = lane_record(strip, layout.low_words, cell, lane);
  global const uint4* high = lane_record(strip + layout.high_at, layout.high_words, cell, lane);
  UNROLLED for (uint v = 0; v < 8; ++v) {
    if (v < layout.low_words) load_words(IMAGE low + v * 8, packed->low + 4 * v);
  }
  UNROLLED for (uint v = 0; v < 2; ++v) {
    if (v < layout.high_words) load_words(IMAGE high + v * 8, packed->high + 4 * v);
  }
  load_scales(layout, strip, cell, lane, packed);
}

INLINE void load_plane_quads(global const uint4* record, uint bits, uint first_row, uint t, uint* words) {
  const uint skipped = first_row * bits;
  global const uint* own = (global const uint*)(record + skipped / 4 * 8) + (skipped % 4 + t % bits);
  UNROLLED for (uint i = 0; i < 8; ++i) {
    if (i % 2 == 1 && bits < 8) continue;
    const uint first = i / 2 * bits + i % 2 * 4;
    global const uint* word = own + (first / 4 * 32 + first % 4);
    words[first] = (bits >= 4 ? load_word_once(word) : *word) >> (t / bits * bits);
  }
}

INLINE uint4 later_fields(uint4 joined, uint bytes) {
  return bytes == 1 ? joined >> 16 : bytes == 2 ? joined.yyyy : joined.zwzw;
}

// Loads only quads t and t + 4 of each row of a quantized cell. They decode as quads 0 and 4. From a `first_row` of 2,
// the lane's last two rows decode as its first two, and the others must not be used.
INLINE void load_quads(Layout layout, global const uint4* strip, CellIndex cell, uint lane, uint first_row, uint t,
                       PackedCell* packed) {
  load_plane_quads(lane_record(strip, layout.low_words, cell, lane), layout.low_words, first_row, t, packed->low);
  if (layout.high_words != 0) {
    load_plane_quads(lane_record(strip + layout.high_at, layout.high_words, cell, lane), layout.high_words, first_row,
                     t, packed->high);
  }
  load_scales(layout, strip, cell, lane, packed);
  if (first_row == 0) return;
  packed->scales = later_fields(packed->scales, layout.scale_bytes);
  packed->shared = later_fields(packed->shared, layout.shared_bytes);
}

// Codes 4 * quad to 4 * quad + 3 of a row, from a plane of `bits` bits.
INLINE uint plane_quad(const uint* words, uint bits, uint row, uint quad) {
  return words[row * bits + quad % bits] >> (quad / bits * bits) & ((1u << bits) - 1) * 0x01010101u;
}

// As look_up_nibbles() for tiny floats, whose levels are raised by `zero_point`. Sizes 0 to 4 are their codes, and 6, 8
// and 12 lie 1, 2 and 5 above theirs.
INLINE uint2 widen_tiny_floats(uint word, uint zero_point) {
  const uint above = word & (word >> 2 & 0x11111111u) * 3;
  const uint sizes = (word & 0x77777777u) + above + (above & above << 1);
  const uint negative = (word >> 3 & 0x11111111u) * 15;
  const uint flipped = sizes ^ negative;  // 15 - size, where it is negative
  return ((uint2)(flipped, flipped >> 4) & 0x0F0F0F0Fu) + zero_point * 0x01010101u -
         ((uint2)(negative, negative >> 4) & 0x0F0F0F0Fu);
}

INLINE void decode_row(Layout layout, const PackedCell* packed, uint row, uint* words) {
  const uint4 levels = (uint4)(layout.levels[0], layout.levels[1], layout.levels[2], layout.levels[3]);
  UNROLLED for (uint q = 0; q < 8; ++q) {
    if (layout.has_levels) {
      const uint word = packed->low[row * 4 + q % 4];
      const uint2 both = layout.tiny_floats && !HAS_PTX_EXTRAS ? widen_tiny_floats(word, layout.zero_point)
                                                               : look_up_nibbles(word, levels);
      words[q] = q < 4 ? both.x : both.y;
    } else if (layout.quantized) {
      words[q] = plane_quad(packed->low, layout.low_words, row, q);
      if (layout.high_words != 0) words[q] |= plane_quad(packed->high, layout.high_words, row, q) << layout.low_words;
    } else if (layout.low_words == 8) {
      words[q] = packed->low[row * 8 + q];
    } else {
      const uint pair = packed->low[row * 4 + q / 2];
      if (layout.bfloat) {
        words[q] = q % 2 ? pair & 0xFFFF0000u : pair << 16;
      } else {
        words[q] = as_uint(q % 2 ? widen_halves(pair).y : widen_halves(pair).x);
      }
    }
  }
}

// The first or second f16 of each row's field.
INLINE float4 widen_fields(uint4 joined, uint bytes, bool second) {
  if (bytes == 2)
    return (float4)(widen_half(joined.x), widen_high_half(joined.x), widen_half(joined.y), widen_high_half(joined.y));
  return second ? (float4)(widen_high_half(joined.x), widen_high_half(joined.y), widen_high_half(joined.z),
                           widen_high_half(joined.w))
                : (float4)(widen_half(joined.x), widen_half(joined.y), widen_half(joined.z), widen_half(joined.w));
}

INLINE float4 byte_factors(uint4 bits) { return convert_float4(as_int4(bits << 24) >> 24); }
INLINE float4 nibble_factors(uint4 bits) { return convert_float4(bits & 15u); }

INLINE void decode_cell(Layout layout, const PackedCell* packed, Cell* cell) {
  UNROLLED for (uint row = 0; row < 4; ++row) decode_row(layout, packed, row, cell->words[row]);

  const uint4 own = split_fields(packed->scales, layout.scale_bytes);
  const uint4 halves = layout.shared_bytes != 0 ? packed->shared : packed->scales;
  const uint bytes = layout.shared_bytes != 0 ? layout.shared_bytes : layout.scale_bytes;
  const float4 scale = widen_fields(halves, bytes, false);
  const float4 offset = widen_fields(halves, bytes, true);
  UNROLLED for (uint h = 0; h < 2; ++h) {
    cell->scales[h] = scale;
    cell->offsets[h] = offset;
    switch (layout.scaling) {
      case SCALING_EXPONENT: cell->scales[h] = 0.5f * as_float4((own & 0xFFu) << 23); break;
      case SCALING_FACTOR: cell->scales[h] *= byte_factors(own); break;
      case SCALING_HALF_FACTORS: cell->scales[h] *= byte_factors(own >> 8 * h); break;
      case SCALING_FACTOR_OFFSET:
        cell->scales[h] *= byte_factors(own);
        cell->offsets[h] *= byte_factors(own >> 8);
        break;
      case SCALING_HALF_FACTORS_OFFSETS:
        cell->scales[h] *= nibble_factors(own >> 8 * h);
        cell->offsets[h] *= nibble_factors(own >> (8 * h + 4));
        break;
    }
  }
}
