// What the two projection skeletons share: the product of a cell with a column, and the epilogue.
// The host defines the COMBINE_ constants. A tile is 32 rows of the output: one strip, or with a gate, one strip of
// each matrix.
#include "activations.cl"
#include "dot4.cl"
#include "formats.cl"
#include "routing.cl"

// Compile-time constants.
typedef struct {
  Layout first;
  Layout second;
  Layout third;
  uint input_length;
  Encoding encoding;  // of the input
  Routing routing;
  bool normed;
  float epsilon;
  bool biased;
  bool gated;  // by a second matrix
  uint combine;
  float soft_cap;
  bool adds_to_output;
} Projection;

// A launch covers `tiles` tiles from first_tile. They lie in one buffer, in up to three segments of one format each.
// With a gate, both segments cover all tiles.
typedef struct {
  global const uint4* weights;
  uint4 segment_at;     // in `weights`
  uint4 segment_tiles;  // the first of each, counted from first_tile
  uint first_tile;
  uint tiles;
  global const float4* bias;  // [expert][row], or with a gate [expert][part][row]
  global const uint4* input;
  global const float4* second;  // the stretch that stands in for a gate's second part
  uint second_quads;            // from one of its columns to the next
} Operands;

// A stretch's value, first quad and stride ride in the words that three segments leave free.
#define OPERAND_PARAMETERS global const uint4 *weights, uint4 segment_at, uint4 segment_tiles, uint4 others
#define OPERAND_ARGUMENTS                            \
  {weights,                                          \
   segment_at,                                       \
   segment_tiles,                                    \
   others.x,                                         \
   others.y,                                         \
   IN_ARENA(float4, others.z),                       \
   IN_ARENA(uint4, others.w),                        \
   IN_ARENA(float4, segment_at.w) + segment_tiles.x, \
   segment_tiles.w}

// The part of a column that meets one cell: 32 codes and their header, or 8 floats.
typedef struct {
  uint4 low;
  uint4 high;
  uint4 header;
} InputCell;

INLINE uint input_blocks(Projection step) { return (step.input_length + 31) / 32; }

INLINE global const uint4* input_column(Projection step, Operands operands, uint column) {
  return operands.input + column * encoded_size(step.encoding, input_blocks(step));
}

// Where the cells that dot products with `layout` read start in an encoded column. Each is two vectors.
INLINE uint input_cells_at(Projection step, Layout layout) {
  return layout.quantized ? codes_at(step.encoding, input_blocks(step)) : floats_at(step.encoding, input_blocks(step));
}

// `index` counts the segment's tiles. A segment with experts covers all the launch's tiles.
INLINE global const uint4* strip_of(Layout layout, Operands operands, uint segment_at, uint expert, uint index) {
  return operands.weights + (segment_at + (expert * operands.tiles + index) * layout.strip_size);
}

// Of the output, for the expert of this rank.
INLINE uint output_block(Projection step, Operands operands, Output out, uint rank, uint tile) {
  return operands.first_tile + tile + (step.routing.fans_out ? rank * (out.blocks / step.routing.used) : 0);
}

INLINE int dot_row(Layout layout, const uint* words, uint4 codes, int sum) {
  return dot16((uint4)(words[0], words[1], words[2], words[3]), !layout.signed_codes, codes, sum);
}

INLINE int4 dot_rows(Layout layout, const Cell* cell, uint h, uint4 codes, int4 sums) {
  return (int4)(dot_row(layout, cell->words[0] + 4 * h, codes, sums.x),
                dot_row(layout, cell->words[1] + 4 * h, codes, sums.y),
                dot_row(layout, cell->words[2] + 4 * h, codes, sums.z),
                dot_row(layout, cell->words[3] + 4 * h, codes, sums.w));
}

INLINE float dot_floats(const uint* w, InputCell x, float sum) {
  sum = dot_add(as_float4((uint4)(w[0], w[1], w[2], w[3])), as_float4(x.low), sum);
  return dot_add(as_float4((uint4)(w[4], w[5], w[6], w[7])), as_float4(x.high), sum);
}

// A cell's exact integer sums with one column: for each half if the format scales by halves, and otherwise whole.
typedef struct {
  int4 rows[2];  // less the zero point
  int code_sums[2];
} Dots;

// `scale` is that of the column's block.
INLINE float4 add_dots(Layout layout, const Cell* cell, const Dots* dots, float scale, float4 sums) {
  float4 product = cell->scales[0] * convert_float4(dots->rows[0]);
  if (scales_by_halves(layout)) product = fma(cell->scales[1], convert_float4(dots->rows[1]), product);
  if (has_offsets(layout)) product = fma(cell->offsets[0], (float4)dots->code_sums[0], product);
  if (has_offsets(layout) && scales_by_halves(layout))
    product = fma(cell->offsets[1], (float4)dots->code_sums[1], product);
  return fma(product, (float4)scale, sums);
}

// Adds four rows' products to `sums`.
INLINE float4 multiply_cell(Layout layout, const Cell* cell, InputCell x, float4 sums) {
  if (!layout.quantized) {
    return (float4)(dot_floats(cell->words[0], x, sums.x), dot_floats(cell->words[1], x, sums.y),
                    dot_floats(cell->words[2], x, sums.z), dot_floats(cell->words[3], x, sums.w));
  }
  const bool halves = scales_by_halves(layout);
  Dots dots;
  dots.code_sums[0] = as_int(x.header.y) + (halves ? 0 : as_int(x.header.z));
  dots.code_sums[1] = as_int(x.header.z);
  const int4 low = dot_rows(layout, cell, 0, x.low, (int4)(-layout.zero_point * dots.code_sums[0]));
  dots.rows[1] = dot_rows(layout, cell, 1, x.high, halves ? (int4)(-layout.zero_point * dots.code_sums[1]) : low);
  dots.rows[0] = halves ? low : dots.rows[1];
  return add_dots(layout, cell, &dots, as_float(x.header.x), sums);
}

// The factor that completes the input's norm. It reduces over lanes.
INLINE float norm_factor(Projection step, Operands operands, uint column, local Lanes* lanes) {
  if (!step.normed) return 1.0f;
  global const float* headers = (global const float*)input_column(step, operands, column);
  float squares = 0;
  _Pragma("unroll 16") for (uint first = 0; first < input_blocks(step); first += 8) {
    const uint block = first + lane_index();
    if (block < input_blocks(step)) squares += headers[square_at(step.encoding, block)];
  }
  return rsqrt(lanes_sum(squares, 8, lanes) * (1.0f / step.input_length) + step.epsilon);
}

// A column's factors for its sums and for its result, or when fanning in for its bias.
typedef struct {
  float norm;
  float weight;
} Factors;

// A lane's biases. `up` counts only with a gate.
typedef struct {
  float4 first;
  float4 up;
} Biases;

INLINE Biases biases_of(Projection step, Operands operands, Output out, uint expert, uint tile) {
  const uint quads = out.blocks * 8 / (step.routing.fans_out ? step.routing.used : 1);
  global const float4* bias =
      operands.bias + (expert * (step.gated ? 2 : 1) * quads + (operands.first_tile + tile) * 8 + lane_index());
  const Biases biases = {step.biased ? bias[0] : (float4)0, step.biased && step.gated ? bias[quads] : (float4)0};
  return biases;
}

// Each gate is x times the sigmoid of some function of x.
INLINE float4 gate(uint combine, float4 x, float4 up) {
  if (combine == COMBINE_CLAMPED_SWIGLU) {
    x = select(x, (float4)7.0f, x > 7.0f);  // keeps a NaN
    up = select(up, copysign((float4)7.0f, up), fabs(up) > 7.0f) + 1.0f;
  }
  float4 slope = combine == COMBINE_CLAMPED_SWIGLU ? 1.702f : 1.0f;
  if (combine == COMBINE_GEGLU) slope = (M_2_SQRTPI_F * M_SQRT2_F) * fma(x * x, (float4)0.044715f, (float4)1.0f);
  return x / (1.0f + exp(fmin(-x * slope, (float4)80.0f))) * up;
}

// Turns a lane's finished sums into values for emit(). `up` counts only with a gate.
INLINE float4 finish_rows(Projection step, Operands operands, Output out, uint column, uint block, Factors factors,
                          Biases biases, float4 sums, float4 up) {
  const uint quad = block * 8 + lane_index();
  float4 values = sums * factors.norm;
  if (step.biased) values += step.routing.fans_in ? biases.first * factors.weight : biases.first;
  if (step.combine != COMBINE_CONCATENATE) {
    up = step.gated ? up * factors.norm : operands.second[column * operands.second_quads + quad];
    values = gate(step.combine, values, step.biased ? up + biases.up : up);
  }
  if (step.soft_cap != 0) values = step.soft_cap * tanh(values * (1.0f / step.soft_cap));
  if (step.routing.fans_out) values *= factors.weight;
  return step.adds_to_output ? values + out.values[column * out.blocks * 8 + quad] : values;
}
