#include "opencl/tuning.h"

#include <algorithm>

namespace clove::opencl {
namespace {

constexpr Tuning kDiscreteGpu = {
    .largest_group = 1024,
    .plain_group = 256,
    .unit_threads = 1024,
    .matvec = {.smallest_group = 128, .columns = 4, .row_parts = 4, .unit_vectors = 4096},
    .matmul = {.group = 256, .group_columns = 64, .thread_columns = 8, .unit_threads = 224, .stages = 2},
    .paired_matmul = {.group = 256, .group_columns = 64, .thread_columns = 8, .unit_threads = 224, .stages = 2},
    .attention = {.group = 256, .heads = 8, .unsplit_heads = 1, .unsplit_values = 65536, .unit_threads = 512},
    .micro_batch = 512,
    .decode_flush = 4096,
    .prefill_flush = 4096,
};

constexpr MatmulTuning kOnMatrixUnits = {
    .group = 256, .group_columns = 32, .thread_columns = 8, .unit_threads = 224, .stages = 3};
constexpr MatmulTuning kPairedOnMatrixUnits = {
    .group = 128, .group_columns = 64, .thread_columns = 16, .unit_threads = 224, .stages = 2, .registers = 255};

constexpr AttentionTuning kAttentionOnMatrixUnits = {
    .group = 512, .heads = 8, .unsplit_heads = 1, .unsplit_values = 65536, .unit_threads = 512, .part_blocks = 2};

// From this size on, a GPU needs wider batches to fill it, and is quick enough to finish them soon.
constexpr uint32_t kLargeGpuUnits = 64;
constexpr uint32_t kLargeGpuMicroBatch = 2048;
constexpr uint32_t kLargeGpuShortPrompt = 64;

constexpr Tuning kIntegratedGpu = [] {
  Tuning tuning = kDiscreteGpu;
  tuning.largest_group = 256;
  tuning.micro_batch = 128;
  tuning.decode_flush = 32;
  tuning.prefill_flush = 1;
  return tuning;
}();

// A CPU runs a group's threads one after another, so small groups lose nothing and waste less.
constexpr Tuning kCpu = {
    .largest_group = 128,
    .plain_group = 64,
    .unit_threads = 32,
    .matvec = {.smallest_group = 32, .columns = 4, .row_parts = 1, .unit_vectors = 1},
    .matmul = {.group = 32, .group_columns = 16, .thread_columns = 8, .unit_threads = 0, .stages = 2},
    .paired_matmul = {.group = 32, .group_columns = 16, .thread_columns = 8, .unit_threads = 0, .stages = 2},
    .attention = {.group = 64, .heads = 4, .unsplit_heads = 4, .unsplit_values = 65536, .unit_threads = 64},
    .micro_batch = 128,
    .decode_flush = 4096,
    .prefill_flush = 4096,
};

}  // namespace

Tuning default_tuning(const DeviceProfile& profile) {
  Tuning tuning = kCpu;
  if (profile.is_gpu) tuning = profile.shares_host_memory ? kIntegratedGpu : kDiscreteGpu;
  if (profile.is_gpu && !profile.shares_host_memory && profile.compute_units >= kLargeGpuUnits) {
    tuning.micro_batch = kLargeGpuMicroBatch;
    tuning.matvec.widest_prompt = kLargeGpuShortPrompt;
  }
  if (profile.capabilities.matrix_units) {
    tuning.matvec.team_registers = 80;
    tuning.matmul = kOnMatrixUnits;
    tuning.paired_matmul = kPairedOnMatrixUnits;
    tuning.attention = kAttentionOnMatrixUnits;
  }
  return limit_groups(tuning, profile.largest_group);
}

Tuning limit_groups(Tuning tuning, uint32_t largest) {
  tuning.largest_group = std::min(tuning.largest_group, largest);
  for (uint32_t* group : {&tuning.plain_group, &tuning.matvec.smallest_group, &tuning.matmul.group,
                          &tuning.paired_matmul.group, &tuning.attention.group}) {
    *group = std::min(*group, tuning.largest_group);
  }
  return tuning;
}

}  // namespace clove::opencl
