// Runs the code for hardware that is not at hand, with its built-in functions written out as their makers define them.
#include "tested_device.h"

namespace clove::test {
namespace {

using opencl::Api;
using opencl::Dot;
using steps::Role;

constexpr std::string_view kDots = R"(
static int sum_of(int4 v) { return v.x + v.y + v.z + v.w; }
static int signed_dot(char4 a, char4 b) { return sum_of(convert_int4(a) * convert_int4(b)); }
static int mixed_dot(uint a, uint b) { return sum_of(convert_int4(as_char4(a)) * convert_int4(as_uchar4(b))); }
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
static uint narrow_to_bfloats(float low, float high) {
  const float2 values = (float2)(low, high);
  const uint2 bits = select((as_uint2(values) + 0x7FFF + (as_uint2(values) >> 16 & 1)) >> 16, (uint2)0x7FFF, isnan(values));
  return bits.x | bits.y << 16;
}
static __attribute__((noinline)) uint fma_bfloats(uint a, uint b, uint c) {
  const float2 exact = fma(terms_of(1, a), terms_of(1, b), terms_of(1, c));
  return narrow_to_bfloats(exact.x, exact.y);
}
static uint fma_halves(uint a, uint b, uint c) { return as_uint(convert_half2_rte(fma(terms_of(0, a), terms_of(0, b), terms_of(0, c)))); }
static uint pack_halves(float2 values) { return as_uint(convert_half2_rte(values)); }
static uint mask_and_set(uint bits, uint mask, uint others) { return bits & mask | others; }
static float read_from_team(float value, uint thread) { return sub_group_shuffle(value, thread); }
)";

std::string prelude;
decltype(Api::clCreateProgramWithSource) create_program = nullptr;

cl_program create_with_prelude(cl_context context, cl_uint count, const char** text, const size_t* sizes,
                               cl_int* status) {
  std::string source = prelude + *text;
  const auto defines = [&](const char* name) {
    return source.find(fmt::format("#define {} 1", name)) != std::string::npos;
  };
  if (has_matrix_stand_ins() && (defines("MATRIX_UNITS") || defines("TILE_ON_MATRIX_UNITS")))
    source.insert(0, "#define intel_reqd_sub_group_size(n) intel_reqd_sub_group_size(32)\n");
  if (has_matrix_stand_ins()) source.insert(0, kMatrixUnits);
  if (const std::string width = setting("CLOVE_TEST_WIDTH", ""); !width.empty()) {
    source.insert(0, fmt::format("#define reqd_work_group_size(x, y, z) reqd_work_group_size(x, y, z), "
                                 "intel_reqd_sub_group_size(x < {0} ? x : {0})\n",
                                 width));
  }
  const char* changed = source.c_str();
  return create_program(context, count, &changed, sizes, status);
}

class StandIns : public testing::Environment {
  void SetUp() override {
    create_program = std::exchange(opencl::api().clCreateProgramWithSource, create_with_prelude);
  }
};

[[maybe_unused]] const testing::Environment* const kStandIns = testing::AddGlobalTestEnvironment(new StandIns);

struct VendorDots : testing::Test {
  void TearDown() override { prelude.clear(); }

  // Multiplies signed and unsigned codes, and returns the log.
  static std::string log_with(Dot dot, std::string_view definition) {
    prelude = fmt::format("{}\n{}\n", kDots, definition);
    std::string log;
    opencl::Options options = test_options();
    options.profile.capabilities.dot = dot;
    options.log = [&](LogLevel /*level*/, std::string_view line) { log += line; };
    RandomWeights random;
    steps::Model model = model_reading(random.table(random.exact_vector(64), 64));
    const steps::Projection step = {
        .parts = {{random.matrix(gguf::Format::q8_0, 32, 64)}, {random.matrix(gguf::Format::q5_0, 32, 64)}}};
    append(model, step, 64);
    EXPECT_TRUE(Rig(model, opener(options)).agrees(Role::decode, consecutive(1), kFloatNoise));
    return log;
  }
};

TEST_F(VendorDots, EachSpellingIsUsedAndExact) {
  for (const auto& [dot, definition] : {
           std::pair(Dot::arm, "#undef arm_dot\n#define arm_dot signed_dot"),
           {Dot::qualcomm, "#define qcom_dot8_acc(a, b, sum) add_sat(mixed_dot(a, b), sum)"},
           {Dot::amd, "#define __builtin_amdgcn_sdot4(a, b, sum, clamps) (sum + signed_dot(as_char4(a), as_char4(b)))"},
       }) {
    EXPECT_THAT(log_with(dot, definition), testing::Not(testing::HasSubstr("dot product")));
  }
}

TEST_F(VendorDots, OneThatIsWrongOrMissingGivesWayToThePlainForm) {
  EXPECT_THAT(log_with(Dot::qualcomm, "#define qcom_dot8_acc(a, b, sum) add_sat(mixed_dot(b, a), sum)"),
              testing::HasSubstr("gives wrong sums"));
  EXPECT_THAT(log_with(Dot::amd, ""), testing::HasSubstr("no int8 dot product"));
}

}  // namespace
}  // namespace clove::test
