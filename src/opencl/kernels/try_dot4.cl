// Shows whether the driver has the dot product that it seems to have, and means the same by it.
#include "dot4.cl"

KERNEL void try_dot4(global uint4* cases) {
  const uint4 given = cases[thread_index()];
  cases[thread_index()] = as_uint4((int4)(dot4(given.x, false, given.y, as_int(given.z)),
                                          dot4(given.x & 0x7F7F7F7Fu, true, given.y, as_int(given.z)), 0, 0));
}
