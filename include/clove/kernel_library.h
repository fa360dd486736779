// What a shared library gives to `--kernel-pack`. docs/kernel-libraries.md is its manual. This header is C and C++.
#ifndef CLOVE_KERNEL_LIBRARY_H
#define CLOVE_KERNEL_LIBRARY_H

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Of the structs below, the kernels' arguments and the layouts of what they read.
#define CLOVE_KERNEL_INTERFACE 1

// A matrix multiplication of the library's own.
struct clove_multiply {
  const char* kernel;  // the name of its function
  const char* format;  // of the weights, such as "q8_0" or "mxfp4"
  uint32_t experts;    // 1 for matrices with experts, 0 for the others
  uint32_t prefill;    // 1 for prompts, 0 for batches of up to 16 tokens

  uint32_t group_size;     // threads of a work-group
  uint32_t group_strips;   // strips of 32 rows that it takes
  uint32_t group_columns;  // columns that it takes; unused with experts

  const void* code;  // OpenCL C, or a binary for this device and driver
  size_t code_size;
  uint32_t code_is_binary;
};

struct clove_kernels {
  uint32_t interface_version;  // CLOVE_KERNEL_INTERFACE

  const void* pack;  // the bytes of a file from `clove kernels build`, or null
  size_t pack_size;

  const struct clove_multiply* multiplies;
  size_t multiply_count;
};

#ifdef _WIN32
#define CLOVE_KERNEL_EXPORT __declspec(dllexport)
#else
#define CLOVE_KERNEL_EXPORT __attribute__((visibility("default")))
#endif

// The library defines this. `device` and `driver` are as `clove devices` prints them. It returns null if it has nothing
// for them. All that the result points to must last as long as the process.
CLOVE_KERNEL_EXPORT const struct clove_kernels* clove_kernels_for(const char* device, const char* driver);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming)

#endif
