#include "stand_ins.h"

namespace clove::test {
namespace {

// cl_qcom_dot_product8: signed bytes by unsigned ones, with a saturating sum. cl_arm_integer_dot_product_int8, and
// AMD's v_dot4_i32_i8.
constexpr std::string_view kDots = R"(
static int sum_of(int4 v) { return v.x + v.y + v.z + v.w; }
static int signed_dot(char4 a, char4 b) { return sum_of(convert_int4(a) * convert_int4(b)); }
static int mixed_dot(uint a, uint b) { return sum_of(convert_int4(as_char4(a)) * convert_int4(as_uchar4(b))); }
#define qcom_dot8_acc(a, b, sum) add_sat(mixed_dot(a, b), sum)
#undef arm_dot
#define arm_dot signed_dot
#define __builtin_amdgcn_sdot4(a, b, sum, clamps) (sum + signed_dot(as_char4(a), as_char4(b)))
)";

// cl_qcom_subgroup_shuffle: a source outside the width gives the default value.
constexpr std::string_view kWaves = R"(
#define qcom_reqd_sub_group_size(name) intel_reqd_sub_group_size(64)
#define CLK_SUB_GROUP_SHUFFLE_WIDTH_WAVE_SIZE_QCOM get_max_sub_group_size()
#define qcom_sub_group_shuffle_xor(value, mask, width, otherwise) \
  select(otherwise, intel_sub_group_shuffle_xor(value, mask), (int)(mask < width))
#define sub_group_shuffle_xor it_has_only_qualcomms
)";

// The fragments are those of mma.sync in NVIDIA's PTX manual. It needs sub-groups of 32.
constexpr std::string_view kMatrixUnits = R"(
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
static float2 terms_of(int terms, uint word) {
  if (terms == 0) return convert_float2(as_half2(word));
  return terms == 1 ? (float2)(as_float(word << 16), as_float(word & 0xFFFF0000u)) : (float2)(as_float(word & 0xFFFFE000u), 0);
}
static float4 terms_at(int terms, uint2 words, uint thread) {
  return (float4)(terms_of(terms, sub_group_shuffle(words.x, thread)), terms_of(terms, sub_group_shuffle(words.y, thread)));
}
static __attribute__((noinline)) float4 multiply_tiles(int terms, uint2 upper, uint2 lower, uint2 column, float4 sums) {
  const uint own = get_sub_group_local_id();
  for (uint t = 0; t < 4; ++t) {
    const float4 a = terms_at(terms, upper, own / 4 * 4 + t), b = terms_at(terms, lower, own / 4 * 4 + t);
    const float4 x = terms_at(terms, column, own % 4 * 8 + t), y = terms_at(terms, column, own % 4 * 8 + 4 + t);
    sums += (float4)(dot(a, x), dot(a, y), dot(b, x), dot(b, y));
  }
  return sums;
}
static int4 bytes_at(uint word, uint thread) { return convert_int4(as_char4(sub_group_shuffle(word, thread))); }
static int sum_bytes(int4 v) { return v.x + v.y + v.z + v.w; }
static __attribute__((noinline)) int4 multiply_byte_tiles(uint2 upper, uint2 lower, uint2 column, int4 sums) {
  const uint own = get_sub_group_local_id();
  for (uint i = 0; i < 8; ++i) {
    const uint t = i % 4, codes = i < 4 ? column.x : column.y;
    const int4 a = bytes_at(i < 4 ? upper.x : upper.y, own / 4 * 4 + t), b = bytes_at(i < 4 ? lower.x : lower.y, own / 4 * 4 + t);
    const int4 x = bytes_at(codes, own % 4 * 8 + t), y = bytes_at(codes, own % 4 * 8 + 4 + t);
    sums += (int4)(sum_bytes(a * x), sum_bytes(a * y), sum_bytes(b * x), sum_bytes(b * y));
  }
  return sums;
}
static inline uint narrow_to_bfloats(float low, float high);
static __attribute__((noinline)) uint fma_bfloats(uint a, uint b, uint c) {
  const float2 exact = fma(terms_of(1, a), terms_of(1, b), terms_of(1, c));
  return narrow_to_bfloats(exact.x, exact.y);
}
static uint fma_halves(uint a, uint b, uint c) { return as_uint(convert_half2_rte(fma(terms_of(0, a), terms_of(0, b), terms_of(0, c)))); }
static uint pack_halves(float2 values) { return as_uint(convert_half2_rte(values)); }
static uint mask_and_set(uint bits, uint mask, uint others) { return bits & mask | others; }
static float read_from_team(float value, uint thread) { return sub_group_shuffle(value, thread); }
)";

struct Pose {
  std::string name;
  std::string vendor;
  std::string extensions;
  cl_ulong local_memory = 32 << 10;
  size_t largest_group = 256;
};

void pose(DriverLayer& layer, const Pose& as, std::string prelude) {
  layer.answer(CL_DEVICE_NAME, as.name);
  layer.answer(CL_DEVICE_VENDOR, as.vendor);
  layer.answer(CL_DEVICE_EXTENSIONS, as.extensions);
  layer.answer(CL_DEVICE_TYPE, cl_device_type{CL_DEVICE_TYPE_GPU});
  layer.answer(CL_DEVICE_HOST_UNIFIED_MEMORY, cl_bool{CL_TRUE});
  layer.answer(CL_DEVICE_MAX_COMPUTE_UNITS, cl_uint{6});
  layer.answer(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong{256 << 20});
  layer.answer(CL_DEVICE_LOCAL_MEM_SIZE, as.local_memory);
  layer.answer(CL_DEVICE_MAX_WORK_GROUP_SIZE, as.largest_group);
  layer.on_source = [prelude = std::move(prelude)](std::string& source) { source.insert(0, prelude); };
}

}  // namespace

void pose_as_adreno(DriverLayer& layer, bool shuffles) {
  Pose adreno = {"QUALCOMM Adreno(TM) 730", "QUALCOMM", "cl_qcom_dot_product8 cl_qcom_perf_hint cl_qcom_large_buffer"};
  adreno.largest_group = 128;
  if (shuffles)
    adreno.extensions += " cl_khr_fp16 cl_khr_subgroups cl_qcom_reqd_sub_group_size cl_qcom_subgroup_shuffle";
  pose(layer, adreno, std::string(kDots).append(shuffles ? kWaves : ""));
}

void pose_as_mali(DriverLayer& layer, bool shuffles) {
  Pose mali = {"Mali-G715 r0p0", "ARM", "cl_arm_integer_dot_product_int8"};
  if (shuffles) mali.extensions += " cl_khr_fp16 cl_khr_subgroups cl_khr_subgroup_shuffle";
  pose(layer, mali, std::string(kDots));
  if (shuffles) layer.miscompile("(GROUP_SIZE, 1, 1)))", "(GROUP_SIZE, 1, 1), intel_reqd_sub_group_size(16)))");
}

void pose_as_amd(DriverLayer& layer) {
  pose(layer, {"gfx1035", "Advanced Micro Devices, Inc.", "cl_amd_device_attribute_query"}, std::string(kDots));
}

void stand_in_for_matrix_units(DriverLayer& layer) {
  layer.on_source = [](std::string& source) { source.insert(0, kMatrixUnits); };
  for (const char* where : {"#define MATRIX_UNITS 1", "#define TILE_ON_MATRIX_UNITS 1"})
    layer.miscompile("#define SUB_GROUP_WIDTH 16", "#define SUB_GROUP_WIDTH 32", where);
}

}  // namespace clove::test
