// How the decode skeleton cuts up a projection. See kernels/matvec.cl.
#pragma once

#include "opencl/program_source.h"
#include "opencl/tuning.h"
#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::opencl {

struct MatvecShape {
  // They follow from the whole step, never from the batch or the piece, since they fix the order of additions.
  uint32_t slices = 0;
  uint32_t runs = 0;

  uint32_t group = 0;
  uint32_t row_parts = 1;
  uint32_t columns = 1;  // of a group
  bool on_matrix_units = false;
  uint32_t cells_in_flight = 1;
  uint32_t slices_in_flight = 1;
  uint32_t registers = 255;
};

bool takes_matvec(const steps::Projection& step, steps::Role role, uint32_t columns, const Tuning& tuning);

// Whether this skeleton takes int8 matrix units, for batches of up to `columns`.
bool matvec_on_matrix_units(const steps::Projection& step, uint32_t columns, const Tuning& tuning);

// For batches of up to `columns`. With `whole_tiles`, one group must make all of a tile's rows.
MatvecShape matvec_shape(const steps::Projection& step, uint32_t tiles, bool whole_tiles, uint32_t columns,
                         const DeviceProfile& profile, const Tuning& tuning);

void define_matvec(ProgramSpec& program, const MatvecShape& shape);

}  // namespace clove::opencl
