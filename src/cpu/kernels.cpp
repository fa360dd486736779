// Highway includes this file once for each target.
#include "cpu/kernels.h"

#include "base/system.h"

#ifdef __x86_64__
#define HWY_WANT_SSSE3 1
#define HWY_BASELINE_TARGETS HWY_SSSE3
#define HWY_DISABLED_TARGETS (HWY_SSE4 | HWY_AVX3_DL)
#else
#define HWY_COMPILE_ONLY_STATIC
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels.cpp"
#include <hwy/foreach_target.h>

// Only after it.
#include "cpu/attention-inl.h"

namespace clove::cpu::HWY_NAMESPACE {
namespace {

template <Dot kDot = Dot::plain>
Kernels kernels(std::string_view name) {
  return {name, sum_of_squares, largest, encode, multiply<kDot>, gate, cap, attend};
}

}  // namespace
}  // namespace clove::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace clove::cpu {

// Highway's targets do not say which dot products there are.
std::vector<Kernels> supported_kernels() {
  std::vector<Kernels> supported;
#if HWY_ARCH_X86
  const int64_t targets = hwy::SupportedTargets();
  if ((targets & HWY_AVX3) != 0 && __builtin_cpu_supports("avx512vnni"))
    supported.push_back(N_AVX3::kernels("AVX-512 with VNNI"));
  if ((targets & HWY_AVX2) != 0) supported.push_back(N_AVX2::kernels("AVX2"));
  if ((targets & HWY_SSSE3) != 0) supported.push_back(N_SSSE3::kernels("SSSE3"));
#else
  using N_NEON::Dot;
  const ArmExtensions extensions = arm_extensions();
  if (extensions.int8_matrices) supported.push_back(N_NEON::kernels<Dot::matrices>("NEON with i8mm"));
  if (extensions.dot_products) supported.push_back(N_NEON::kernels<Dot::quads>("NEON with dot products"));
  supported.push_back(N_NEON::kernels("NEON"));
#endif
  return supported;
}

}  // namespace clove::cpu
#endif
