// A kernel library that gives whatever a test has put into it.
#include "clove/kernel_library.h"

extern "C" {
CLOVE_KERNEL_EXPORT const clove_kernels* relayed = nullptr;
}

const clove_kernels* clove_kernels_for(const char* /*device*/, const char* /*driver*/) { return relayed; }
