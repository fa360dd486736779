// A cell of the decode skeleton by dot products. A walker's threads are lanes, and each has sums for all columns.

#define SUMS COLUMNS

typedef struct {
  CellIndex input;
  bool exists;
  PackedCell packed;
} Loaded;

INLINE void load_operands(IMAGE_PARAMETERS Projection step, Layout layout, Operands operands, global const uint4* strip,
                          CellIndex cell, Task task, Loaded* loaded) {
  load_cell(IMAGE layout, strip, cell, task.row_part * PART_LANES + thread_index() % PART_LANES, &loaded->packed);
}

INLINE InputCell load_input(Projection step, Layout layout, global const uint4* column, CellIndex cell, bool exists) {
  global const uint4* vectors = column + 2 * cell.near + (input_cells_at(step, layout) + 2 * cell.far);
  InputCell x = {vectors[0], vectors[1], layout.quantized ? (column + cell.near)[cell.far] : (uint4)0};
  if (!exists) x.header.x = 0;
  if (!exists && !layout.quantized) x.low = x.high = 0;
  return x;
}

INLINE void multiply_loaded(Projection step, Layout layout, Operands operands, Task task, const Loaded* loaded,
                            float4* sums) {
  Cell cell;
  decode_cell(layout, &loaded->packed, &cell);
  UNROLLED for (uint c = 0; c < COLUMNS; ++c) {
    global const uint4* column = input_column(step, operands, task.first_column + c);
    sums[c] = multiply_cell(layout, &cell, load_input(step, layout, column, loaded->input, loaded->exists), sums[c]);
  }
}
