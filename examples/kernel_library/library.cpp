// A kernel library for `--kernel-pack`, to copy and change. docs/kernel-libraries.md is the manual.
#include <array>
#include <cstdint>
#include <string_view>

#include "clove/kernel_library.h"
#include "sources.h"

namespace {

constexpr uint32_t kStripRows = 32;
constexpr uint32_t kGroupStrips = 2;
constexpr uint32_t kGroupColumns = 4;  // GROUP_COLUMNS in q8_0_dense.cl

enum class Matrix { dense, experts };
enum class Role { decode, prefill };

constexpr clove_multiply multiply(const char* kernel, const char* format, Matrix matrix, Role role,
                                  std::string_view source) {
  return {
      .kernel = kernel,
      .format = format,
      .experts = matrix == Matrix::experts ? 1U : 0U,
      .prefill = role == Role::prefill ? 1U : 0U,
      .group_size = kGroupStrips * kStripRows,  // the kernels count on a thread to a row
      .group_strips = kGroupStrips,
      .group_columns = kGroupColumns,
      .code = source.data(),
      .code_size = source.size(),
      .code_is_binary = 0,
  };
}

// Clove keeps pointers to these for as long as the process lasts.
constexpr std::array kMultiplies = {
    multiply("example_mxfp4_decode", "mxfp4", Matrix::experts, Role::decode, kExpertsSource),
    multiply("example_mxfp4_prefill", "mxfp4", Matrix::experts, Role::prefill, kExpertsSource),
    multiply("example_q8_0", "q8_0", Matrix::dense, Role::decode, kDenseSource),
    multiply("example_q8_0", "q8_0", Matrix::dense, Role::prefill, kDenseSource),
};

constexpr clove_kernels kKernels = {
    .interface_version = CLOVE_KERNEL_INTERFACE,
    .pack = nullptr,
    .pack_size = 0,
    .multiplies = kMultiplies.data(),
    .multiply_count = kMultiplies.size(),
};

}  // namespace

// Plain OpenCL C 1.2 suits any device. A library for one chip returns null for the others.
const clove_kernels* clove_kernels_for(const char* /*device*/, const char* /*driver*/) { return &kKernels; }
