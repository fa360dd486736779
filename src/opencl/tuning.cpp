#include "opencl/tuning.h"

#include <algorithm>

namespace clove::opencl {
namespace {

constexpr Tuning kDiscreteGpu = {
    .largest_group = 1024,
    .plain_group = 256,
    .unit_threads = 1024,
    .matvec_smallest_group = 128,
    .matvec_columns = 4,
    .unit_vectors = 4096,
    .matmul_group = 256,
    .matmul_tiles = 4,
    .matmul_columns = 8,
    .matmul_staged_cells = 8,
    .attention_group = 512,
    .attention_heads = 4,
    .unsplit_tiles = 4,
    .micro_batch = 512,
    .launches_per_flush = 4096,
};

constexpr Tuning kIntegratedGpu = [] {
  Tuning tuning = kDiscreteGpu;
  tuning.largest_group = 256;
  tuning.micro_batch = 128;
  tuning.launches_per_flush = 32;
  return tuning;
}();

// A CPU runs a group's threads one after another, so small groups lose nothing and waste less.
constexpr Tuning kCpu = {
    .largest_group = 128,
    .plain_group = 64,
    .unit_threads = 32,
    .matvec_smallest_group = 32,
    .matvec_columns = 4,
    .unit_vectors = 1,
    .matmul_group = 32,
    .matmul_tiles = 2,
    .matmul_columns = 8,
    .matmul_staged_cells = 16,
    .attention_group = 64,
    .attention_heads = 4,
    .unsplit_tiles = 4,
    .micro_batch = 128,
    .launches_per_flush = 4096,
};

}  // namespace

Tuning default_tuning(const DeviceProfile& profile) {
  if (!profile.is_gpu) return limit_groups(kCpu, profile.largest_group);
  return limit_groups(profile.shares_host_memory ? kIntegratedGpu : kDiscreteGpu, profile.largest_group);
}

Tuning limit_groups(Tuning tuning, uint32_t largest) {
  tuning.largest_group = std::min(tuning.largest_group, largest);
  for (uint32_t* group :
       {&tuning.plain_group, &tuning.matvec_smallest_group, &tuning.matmul_group, &tuning.attention_group}) {
    *group = std::min(*group, tuning.largest_group);
  }
  return tuning;
}

}  // namespace clove::opencl
