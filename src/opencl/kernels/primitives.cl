// What differs between devices, each with a plain OpenCL C 1.2 form. The host defines GROUP_SIZE and the HAS_ macros.

// Products fuse only where the source says fma, so a stage gives the same bits wherever it is inlined.
#pragma OPENCL FP_CONTRACT OFF
#if HAS_FP16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#define INLINE static inline __attribute__((always_inline))

// A function that all of a work-group calls together. Its constants, group index and scratch memory are arguments.
#define STAGE INLINE

#if HAS_PTX || DOT_PTX
#define KERNEL kernel  // given a group size, NVIDIA's compiler ignores the limit on registers
#elif defined(SUB_GROUP_WIDTH)
#define KERNEL \
  kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1), intel_reqd_sub_group_size(SUB_GROUP_WIDTH)))
#elif defined(WAVE)
#pragma OPENCL EXTENSION cl_qcom_reqd_sub_group_size : enable
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1), qcom_reqd_sub_group_size(WAVE)))
#else
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#endif

// Whether a thread has the registers to hold the next cell of weights as well. Intel's have 128.
#ifdef SUB_GROUP_WIDTH
#define LOADS_AHEAD false
#else
#define LOADS_AHEAD true
#endif

// Each kernel takes the arena (src/opencl/arena.h) first, and offsets into it among its numbers.
#define ARENA global uint4* arena
#define IN_ARENA(type, at) ((global type*)(arena + (at)))

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// Stands for minus infinity, which some compilers fold wrongly.
#define LOWEST (-1e30f)

INLINE uint thread_index(void) { return (uint)get_local_id(0) % GROUP_SIZE; }

// Zero, from a number below 2^31 that changes in a loop. Intel's compiler hoists every address that it can out of a
// loop, into a register of its own. It cannot do so with those that this is part of.
INLINE uint varying_zero(uint varying) {
#ifdef SUB_GROUP_WIDTH
  return varying >> 31;
#else
  return 0;
#endif
}

// Selects where indexing could move the vector out of registers.
INLINE float of_four(float4 values, uint index) {
  const float2 pair = index & 2 ? values.zw : values.xy;
  return index & 1 ? pair.y : pair.x;
}

// Orders as the floats do, and gives NaNs a place too.
INLINE uint key_of(float value) {
  const uint bits = as_uint(value + 0.0f);
  return bits ^ (as_uint(as_int(bits) >> 31) | 0x80000000u);
}
INLINE float value_of(uint key) { return as_float(key ^ (as_uint(as_int(~key) >> 31) | 0x80000000u)); }

// For a float or a vector of them. The native form is only as exact as a driver likes.
#if HAS_PTX
#define power_of_two native_exp2
#else
#define power_of_two exp2
#endif

// The f16 in the low bits. Subnormals survive even on devices that flush them.
INLINE float widen_half(uint bits) {
#if HAS_PTX
  float value;
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, low;}" : "=f"(value) : "r"(bits));
  return value;
#else
  const uint rest = bits & 0x7FFF;
  const uint normal = (rest << 13) + (rest < 0x7C00 ? 0x38000000 : 0x70000000);
  return as_float((rest < 0x400 ? as_uint((float)rest * 0x1p-24f) : normal) | (bits & 0x8000) << 16);
#endif
}

INLINE float widen_high_half(uint bits) {
#if HAS_PTX
  float value;
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, high;}" : "=f"(value) : "r"(bits));
  return value;
#else
  return widen_half(bits >> 16);
#endif
}

// Two f16 values of bulk data, where a flushed subnormal does no harm.
INLINE float2 widen_halves(uint bits) {
#if HAS_FP16
  return convert_float2(as_half2(bits));
#else
  return (float2)(widen_half(bits), widen_high_half(bits));
#endif
}

INLINE float4 widen_four(uint2 bits) { return (float4)(widen_halves(bits.x), widen_halves(bits.y)); }

// Rounds to the nearest finite f16 values.
INLINE uint narrow_to_halves(float2 values) {
  values = clamp(values, -65504.0f, 65504.0f);
#if HAS_PTX
  uint bits;
  asm("{.reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high};}"
      : "=r"(bits)
      : "f"(values.x), "f"(values.y));
  return bits;
#else
  const uint2 rest = as_uint2(fabs(values));
  const uint2 normal = (rest - 0x38000000u + 0xFFFu + (rest >> 13 & 1u)) >> 13;
  const uint2 subnormal = convert_uint2_rte(fabs(values) * 0x1p24f);
  const uint2 bits = select(normal, subnormal, rest < 0x38800000u) | (as_uint2(values) >> 16 & 0x8000u);
  return bits.x | bits.y << 16;
#endif
}

// Rounds to the nearest bf16 values.
INLINE uint narrow_to_bfloats(float low, float high) {
#if HAS_PTX_EXTRAS
  uint bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
#else
  const uint2 words = as_uint2((float2)(low, high));
  const uint2 bits = select((words + 0x7FFFu + (words >> 16 & 1u)) >> 16, (uint2)0x7FFF, isnan(as_float2(words)));
  return bits.x | bits.y << 16;
#endif
}

// A load of memory that this launch reads once, and that should not push anything else out of the caches.
INLINE uint4 load_once(global const uint4* address) {
#if HAS_PTX_EXTRAS
  uint x, y, z, w;
  asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
      : "l"(address));
  return (uint4)(x, y, z, w);
#else
  return *address;
#endif
}

INLINE uint load_word_once(global const uint* address) {
#if HAS_PTX_EXTRAS
  uint word;
  asm("ld.global.nc.L1::no_allocate.u32 %0, [%1];" : "=r"(word) : "l"(address));
  return word;
#else
  return *address;
#endif
}

// Starts a copy that may end at any time before the next wait_for_copies() that covers it.
INLINE void start_copy(local uint4* to, global const uint4* from) {
#if HAS_PTX_EXTRAS
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((uint)(size_t)to), "l"(from) : "memory");
#else
  *to = *from;
#endif
}

// end_copies() closes a batch of this thread's copies. wait_for_copies() leaves only the last `pending` batches open.
#if HAS_PTX_EXTRAS
#define end_copies() asm volatile("cp.async.commit_group;" ::: "memory")
#define wait_for_copies(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
#else
#define end_copies()
#define wait_for_copies(pending)
#endif

// A hint that `address` will be read soon.
INLINE void fetch_ahead(global const float4* address) {
#if HAS_PTX_EXTRAS
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
#endif
}

#if HAS_PTX_EXTRAS
INLINE uint permute_bytes(uint low, uint high, uint selectors) {
  uint bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
  return bytes;
}
#endif

// Looks up the low nibbles (x) and the high nibbles (y) of a word in a table of 16 bytes.
INLINE uint2 look_up_nibbles(uint word, uint4 table) {
#if HAS_PTX_EXTRAS
  const uint places = word & 0x77777777;
  const uint sides = (word >> 1 & 0x44444444) | 0x32103210;
  const uint first =
      permute_bytes(permute_bytes(table.x, table.y, places), permute_bytes(table.z, table.w, places), sides);
  const uint second = permute_bytes(permute_bytes(table.x, table.y, places >> 16),
                                    permute_bytes(table.z, table.w, places >> 16), sides >> 16);
  return (uint2)(permute_bytes(first, second, 0x6420), permute_bytes(first, second, 0x7531));
#else
  // All eight nibbles choose at once, bit by bit, among the entries' low (x) and high (y) nibbles.
  const uint words[4] = {table.x, table.y, table.z, table.w};
  uint2 entries[16];
  UNROLLED for (uint i = 0; i < 16; ++i) entries[i] =
      ((uint2)(words[i / 4]) >> (uint2)(0, 4) + i % 4 * 8 & 15u) * 0x11111111u;
  UNROLLED for (uint bit = 0; bit < 4; ++bit) {
    const uint2 odd = (word >> bit & 0x11111111u) * 15;
    UNROLLED for (uint i = 0; i < 8; ++i) {
      if (i < 8u >> bit) entries[i] = bitselect(entries[2 * i], entries[2 * i + 1], odd);
    }
  }
  return bitselect((uint2)(entries[0].x, entries[0].x >> 4), (uint2)(entries[0].y << 4, entries[0].y),
                   (uint2)0xF0F0F0F0u);
#endif
}
