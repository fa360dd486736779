// Hardware that is not at hand, with its built-in functions written out as their makers define them.
#pragma once

#include "driver_layer.h"

namespace clove::test {

// With `shuffles` they need a driver that has sub-groups of any size up to 64, as Intel's for CPUs does.
void pose_as_adreno(DriverLayer& layer, bool shuffles);
void pose_as_mali(DriverLayer& layer, bool shuffles);
void pose_as_amd(DriverLayer& layer);

// On Intel's driver.
void stand_in_for_matrix_units(DriverLayer& layer);

}  // namespace clove::test
