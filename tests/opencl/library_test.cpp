// Kernels from a shared library.
#include "base/system.h"
#include "reopened.h"

namespace clove::test {
namespace {

using gguf::Format;
using steps::Role;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Library : Reopened {
  Library() { kept.pack = EXAMPLE_LIBRARY; }

  // The relay library then gives `offered`, which starts as the example's dense multiply.
  void relay() {
    kept.pack = EXAMPLE_LIBRARY;
    multiply = *opencl::read_supply(kept.pack, options.profile).multiply(Format::q8_0, false, Role::decode);
    offered = {.interface_version = CLOVE_KERNEL_INTERFACE, .multiplies = &multiply, .multiply_count = 1};
    kept.pack = RELAY_LIBRARY;
    *static_cast<const clove_kernels**>(SharedLibrary(kept.pack).find("relayed")) = &offered;
  }

  void expect_in_each_role(const char* decode_kernel, const char* prefill_kernel) {
    Rig rig = open();
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(1), kInt8Noise));
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(3), kInt8Noise));
    EXPECT_GT(layer.launches[decode_kernel], 0);
    layer.launches.erase(prefill_kernel);
    EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(21), kInt8Noise));
    EXPECT_GT(layer.launches[prefill_kernel], 0);
    EXPECT_EQ(layer.launches["matvec"] + layer.launches["matmul"], 0);
    EXPECT_THAT(notices, IsEmpty());
  }

  clove_multiply multiply{};
  clove_kernels offered{};
};

TEST_F(Library, TheExampleMultipliesExpertsThatLieInSeveralBuffers) {
  options.profile.largest_buffer = 600 << 10;
  const auto experts = [&](uint32_t rows, uint32_t length) {
    return steps::Linear{random.experts(Format::mxfp4, 64, rows, length), random.vector(size_t{64} * rows)};
  };
  steps::Routing routing = {.scores = 0, .used = 2};
  append(model,
         steps::Projection{.norm = steps::RmsNorm{std::vector(64, 2.0F), 1e-5F},
                           .parts = {experts(160, 64), experts(160, 64)},
                           .combine = steps::Combine::clamped_swiglu,
                           .routing = routing},
         320);
  routing.fan = steps::Fan::in;
  append(model, steps::Projection{.parts = {experts(64, 160)}, .routing = routing}, 64);
  expect_in_each_role("example_mxfp4_decode", "example_mxfp4_prefill");
}

TEST_F(Library, TheExampleMultipliesDenseMatrices) {
  append(model,
         steps::Projection{.parts = {{random.matrix(Format::q8_0, 32, 64), random.vector(32)},
                                     {random.matrix(Format::q8_0, 45, 64)}}},
         77);
  expect_in_each_role("example_q8_0", "example_q8_0");
}

TEST_F(Library, AMultiplyThatIsWrongOrTakesOtherArgumentsGivesWay) {
  add_product();
  relay();
  for (const std::string_view code :
       {"kernel void example_q8_0(global int* a, global int* b, uint4 c, uint4 d, uint4 e, uint4 f) {}",
        "kernel void example_q8_0(global int* a) {}", "kernel void another(global int* a) {}"}) {
    multiply.code = code.data();
    multiply.code_size = code.size();
    compiles();
    EXPECT_THAT(notices, ElementsAre(HasSubstr("using the variant 'default'"))) << code;
  }
}

TEST_F(Library, GivesAPackAndABinaryMultiply) {
  add_product();
  kept.records = true;
  compiles();
  std::vector<opencl::Entry> entries = options.store->recorded();
  const auto own =
      std::ranges::find_if(entries, [](const opencl::Entry& entry) { return entry.about.starts_with("example"); });
  const std::string binary = own->content;
  entries.erase(own);
  const std::string pack = opencl::write_container(entries);

  relay();
  multiply.code = binary.data();
  multiply.code_size = binary.size();
  multiply.code_is_binary = 1;
  offered.pack = pack.data();
  offered.pack_size = pack.size();
  kept = {.pack = kept.pack, .compiles = false};
  layer.launches.clear();
  EXPECT_FALSE(compiles());
  EXPECT_GT(layer.launches["example_q8_0"], 0);
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(Library, OneThatDoesNotSuitSaysWhy) {
  const auto expect_notice = [&](const char* why) {
    compiles();
    EXPECT_THAT(notices, ElementsAre(HasSubstr(why)));
  };
  relay();
  multiply.group_strips = 0;
  expect_notice("null or zero");
  offered.interface_version = 7;
  expect_notice("interface 7");
  *static_cast<const clove_kernels**>(SharedLibrary(kept.pack).find("relayed")) = nullptr;
  expect_notice("has nothing for");
  kept.pack = folder.write("text.so", "not a library");
  expect_notice("does not load");
}

}  // namespace
}  // namespace clove::test
