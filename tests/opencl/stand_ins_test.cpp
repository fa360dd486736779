// Devices that are not at hand, as far as any driver can pose as them.
#include "stand_ins.h"

#include "opencl/knobs.h"
#include "reopened.h"

namespace clove::test {
namespace {

using opencl::Dot;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// It multiplies signed and unsigned codes.
struct Posing : Reopened {
  Posing() {
    const steps::Projection step = {
        .parts = {{random.matrix(gguf::Format::q8_0, 32, 64)}, {random.matrix(gguf::Format::q5_0, 32, 64)}}};
    append(model, step, 64);
    kept.cache_folder.clear();
  }

  const opencl::DeviceProfile& posed_profile() {
    const opencl::Quirks real = options.profile.quirks;
    options.profile = opencl::choose_device(setting("CLOVE_TEST_DEVICE", "opencl"));
    options.profile.quirks = real;
    options.tuning.reset();
    return options.profile;
  }
};

TEST_F(Posing, AnAdrenoGetsItsDotProductImagesAndHint) {
  pose_as_adreno(layer, false);
  EXPECT_EQ(posed_profile().capabilities.dot, Dot::qualcomm);
  EXPECT_EQ(opencl::default_tuning(options.profile).images, 1);
  compiles();
  EXPECT_THAT(notices, IsEmpty());
  EXPECT_THAT(layer.context_properties, ElementsAre(0x40C2, 0x40C3));
}

TEST_F(Posing, AMaliAndAnAmdGpuGetTheirDotProducts) {
  pose_as_mali(layer, false);
  EXPECT_EQ(posed_profile().capabilities.dot, Dot::arm);
  compiles();
  EXPECT_THAT(notices, IsEmpty());
  pose_as_amd(layer);
  EXPECT_EQ(posed_profile().capabilities.dot, Dot::amd);
  compiles();
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(Posing, ADotProductThatIsWrongGivesWayToThePlainForm) {
  pose_as_adreno(layer, false);
  layer.miscompile("mixed_dot(a, b), sum", "mixed_dot(b, a), sum");
  posed_profile();
  compiles();
  EXPECT_THAT(notices, ElementsAre(HasSubstr("% off: using the variant 'dot products alone'"),
                                   HasSubstr("the variant 'baseline'")));
}

TEST_F(Posing, BuffersPastAnAdrenosLimitAreAskedForAsLarge) {
  pose_as_adreno(layer, false);
  layer.answer(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong{256 << 10});
  static size_t large_buffers = 0;
  const Replaced<&opencl::Api::create_buffer_with_properties> counting(
      [](cl_context context, const cl_ulong* properties, auto... rest) {
        large_buffers += properties[0] == 0x41A6 && properties[1] == 1 ? 1 : 0;
        return opencl::api().clCreateBuffer(context, rest...);
      });
  EXPECT_EQ(posed_profile().largest_buffer, 256 << 10);
  options.profile.largest_buffer = 1 << 20;
  compiles();
  EXPECT_EQ(large_buffers, 1);
  EXPECT_THAT(layer.last_options, HasSubstr("-qcom-enable-large-buffer"));
}

TEST_F(Posing, ADriverThatRefusesTheQueriesOfItsExtensionsIsStillUsed) {
  layer.answer(CL_DEVICE_EXTENSIONS, std::string("cl_intel_subgroups cl_intel_required_subgroup_size"));
  layer.answer(0x4108, std::string(200, ' '));  // too long for the answer's room
  EXPECT_EQ(posed_profile().capabilities.width, 16);
}

TEST(Families, AreToldFromWhatDriversSay) {
  const auto family = [](auto... said) {
    return opencl::identify(said...).vendor + " " + opencl::identify(said...).architecture;
  };
  EXPECT_EQ(family("QUALCOMM Adreno(TM)", "QUALCOMM", "OpenCL 2.0 Adreno(TM) 650"), "adreno adreno-6");
  EXPECT_EQ(family("QUALCOMM ", "", ""), "adreno ");
  EXPECT_EQ(family("Qualcomm(R) Adreno(TM) X1-85 GPU", "QUALCOMM", ""), "adreno adreno-x");
  EXPECT_EQ(family("Mali-T860", "ARM", ""), "mali mali-midgard");
  EXPECT_EQ(family("gfx1103", "Advanced Micro Devices, Inc.", ""), "amd ");
  EXPECT_EQ(family("PowerVR", "Imagination", ""), " ");
}

TEST(Families, ADevicesRowLiesOverItsArchitecturesAndItsVendors) {
  opencl::DeviceProfile profile = {.is_gpu = true, .shares_host_memory = true, .largest_group = 1024};
  const opencl::Tuning unknown = opencl::default_tuning(profile);
  const auto changes = [&](const char* name) {
    profile.name = name;
    profile.family = opencl::identify(name, "", "");
    return opencl::changes_between(unknown, opencl::default_tuning(profile));
  };
  EXPECT_THAT(changes("QUALCOMM Adreno(TM) 740"),
              testing::AllOf(HasSubstr("largest_group=128"), testing::Not(HasSubstr("images"))));
  EXPECT_THAT(changes("QUALCOMM Adreno(TM) 730"),
              testing::AllOf(HasSubstr("largest_group=128"), HasSubstr("images=1")));
  EXPECT_THAT(changes("Mali-T860"), testing::AllOf(HasSubstr("largest_group=64"), HasSubstr("images=1")));
}

}  // namespace
}  // namespace clove::test
