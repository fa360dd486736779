#include "opencl/tuning.h"

#include <algorithm>
#include <array>

#include "opencl/knobs.h"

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

constexpr Tuning kIntegratedGpu = [] {
  Tuning tuning = kDiscreteGpu;
  tuning.largest_group = 256;
  tuning.micro_batch = 128;
  tuning.decode_flush = 32;
  tuning.prefill_flush = 1;
  return tuning;
}();

// A CPU runs a group's threads one after another, so small groups lose nothing and waste less. Narrow tiles compile
// a third faster and run 30% slower. Compiling counts for more here, since the CPU backend outruns either.
constexpr Tuning kCpu = {
    .largest_group = 128,
    .plain_group = 64,
    .unit_threads = 32,
    .matvec = {.smallest_group = 32, .columns = 2, .row_parts = 1, .unit_vectors = 1},
    .matmul = {.group = 32, .group_columns = 16, .thread_columns = 2, .unit_threads = 0, .stages = 2},
    .paired_matmul = {.group = 32, .group_columns = 16, .thread_columns = 2, .unit_threads = 0, .stages = 2},
    .attention = {.group = 64, .heads = 4, .unsplit_heads = 4, .unsplit_values = 65536, .unit_threads = 64},
    .micro_batch = 128,
    .decode_flush = 4096,
    .prefill_flush = 4096,
};

// A row changes those of the kind of device above, for a vendor, an architecture or a device of that name, in this
// order. Only NVIDIA's is measured. The others follow from published limits, and from what compilers report.
struct Row {
  std::string_view whose;
  std::string_view changes;
};

constexpr auto kTable = std::to_array<Row>({
    {"nvidia", ""},
    // A kernel's own limit on groups can fall to 128, and large private arrays go to memory.
    {"adreno", "largest_group=128,attention.heads=2"},
    {"adreno-6", "images=1"},
    {"QUALCOMM Adreno(TM) 730", "images=1"},
    {"mali", "largest_group=128,images=1,matvec.unit_vectors=1024,attention.heads=2"},
    {"mali-midgard", "largest_group=64"},  // its local memory lies in DRAM
    // A thread has 128 registers at most.
    {"intel",
     "largest_group=256,matvec.unit_vectors=1024,matmul.thread_columns=4,paired_matmul.thread_columns=4,"
     "attention.heads=4,query_sharers=2"},
    {"amd", "largest_group=256"},
    {"gfx1201", "paired_matmul.thread_columns=4"},  // with eight, gated MXFP4 spills
});

}  // namespace

bool is_large_gpu(const DeviceProfile& profile) {
  return profile.is_gpu && !profile.shares_host_memory && profile.compute_units >= 64;
}

Tuning default_tuning(const DeviceProfile& profile) {
  Tuning tuning = kCpu;
  if (profile.is_gpu) tuning = profile.shares_host_memory ? kIntegratedGpu : kDiscreteGpu;
  if (is_large_gpu(profile)) {
    tuning.micro_batch = 2048;
    tuning.matvec.widest_prompt = 64;
  }
  for (const std::string& whose : {profile.family.vendor, profile.family.architecture, profile.name}) {
    const auto* row = std::ranges::find(kTable, whose, &Row::whose);
    if (row != kTable.end()) tuning = with_changes(tuning, row->changes);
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
