// Reductions over clusters of up to eight threads, the lanes. Every lane gets the result. Lanes are adjacent threads,
// or with MATRIX_UNITS every fourth of 32, as those units leave their sums.
//
// Without shuffles they pass through local memory, and the whole work-group must call them together. So callers
// either all take part, or ask joins_lanes().
#include "primitives.cl"

#define HAS_SHUFFLES (HAS_PTX || HAS_SUB_GROUP_SHUFFLE)

#if HAS_SUB_GROUP_SHUFFLE && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#if SHUFFLE_QUALCOMM
#pragma OPENCL EXTENSION cl_qcom_subgroup_shuffle : enable
#endif

#if MATRIX_UNITS
#define LANE_STRIDE 4
#else
#define LANE_STRIDE 1
#endif

INLINE uint lane_index(void) { return thread_index() / LANE_STRIDE % 8; }
INLINE uint cluster_index(void) {
  return thread_index() / (8 * LANE_STRIDE) * LANE_STRIDE + thread_index() % LANE_STRIDE;
}

typedef struct {
  float values[HAS_SHUFFLES ? 1 : GROUP_SIZE];
} Lanes;

// Unrolls a loop that holds reductions, unless each copy would bring barriers.
#if HAS_SHUFFLES
#define LANES_LOOP UNROLLED
#else
#define LANES_LOOP ROLLED
#endif

// Whether this thread has to take part in the reductions that some threads want.
INLINE bool joins_lanes(bool wanted) {
#if HAS_PTX
  uint any;
  asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, -1; selp.u32 %0, 1, 0, p;}"
               : "=r"(any)
               : "r"((uint)wanted));
  return any;
#elif HAS_SUB_GROUP_SHUFFLE
  return sub_group_any(wanted);
#else
  return true;
#endif
}

#if HAS_SHUFFLES
INLINE float shuffle_xor(float value, uint mask) {
#if HAS_PTX
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(mask));
  return value;
#elif SHUFFLE_QUALCOMM
  return qcom_sub_group_shuffle_xor(value, mask, CLK_SUB_GROUP_SHUFFLE_WIDTH_WAVE_SIZE_QCOM, value);
#else
  return sub_group_shuffle_xor(value, mask);
#endif
}
#endif

// `width` is a power of two, eight at most.
INLINE float reduce_lanes(float value, uint width, bool adds, local Lanes* lanes) {
#if HAS_SUB_GROUP_SHUFFLE && defined(SUB_GROUP_WIDTH) && defined(cl_khr_subgroup_clustered_reduce) && LANE_STRIDE == 1
  // Intel's compiler holds a register for each shuffle through most of a kernel, and none for these.
#define REDUCE_CLUSTER(size) \
  (adds ? sub_group_clustered_reduce_add(value, size) : sub_group_clustered_reduce_max(value, size))
  value = width == 8 ? REDUCE_CLUSTER(8u) : width == 4 ? REDUCE_CLUSTER(4u) : width == 2 ? REDUCE_CLUSTER(2u) : value;
#elif HAS_SHUFFLES
  UNROLLED for (uint mask = 1; mask < 8; mask *= 2) {
    if (mask < width) {
      const float other = shuffle_xor(value, mask * LANE_STRIDE);
      value = adds ? value + other : fmax(value, other);
    }
  }
#else
  lanes->values[thread_index()] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  local const float* cluster = lanes->values + (thread_index() & ~(width - 1));
  value = cluster[0];
  UNROLLED for (uint lane = 1; lane < 8; ++lane) {
    if (lane < width) value = adds ? value + cluster[lane] : fmax(value, cluster[lane]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  return value;
}

INLINE float lanes_sum(float value, uint width, local Lanes* lanes) { return reduce_lanes(value, width, true, lanes); }
INLINE float lanes_max(float value, local Lanes* lanes) { return reduce_lanes(value, 8, false, lanes); }

INLINE float hadamard_sign(uint row, uint column) { return popcount(row & column) % 2 ? -1.0f : 1.0f; }

// The sum over the lanes with the signs of this lane's row of the Hadamard matrix.
INLINE float spread_over_lanes(float value, local Lanes* lanes) {
#if HAS_SHUFFLES
  UNROLLED for (uint mask = 1; mask < 8; mask *= 2) {
    value = shuffle_xor(value, mask * LANE_STRIDE) + (lane_index() & mask ? -value : value);
  }
#else
  lanes->values[thread_index()] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  value = 0;
  UNROLLED for (uint lane = 0; lane < 8; ++lane) {
    value = fma(hadamard_sign(lane, lane_index()), lanes->values[thread_index() / 8 * 8 + lane], value);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  return value;
}

INLINE float sum4(float4 v) { return (v.x + v.y) + (v.z + v.w); }
INLINE float max4(float4 v) { return fmax(fmax(v.x, v.y), fmax(v.z, v.w)); }
INLINE float dot_add(float4 a, float4 b, float sum) {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}
