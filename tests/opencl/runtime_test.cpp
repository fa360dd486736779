// The program cache, and what happens when a driver says no.
#include <algorithm>
#include <fstream>

#include <thread>

#include "tested_device.h"

namespace clove::test {
namespace {

namespace fs = std::filesystem;
using opencl::Api;
using steps::Role;
using testing::HasSubstr;

struct Runtime : testing::Test {
  Runtime() {
    options.log = [this](LogLevel /*level*/, std::string_view line) { log += fmt::format("{}\n", line); };
  }

  // Runs the model afresh, and says whether that took the compiler.
  bool compiles() {
    log.clear();
    EXPECT_TRUE(Rig(model, opener(options)).agrees(Role::decode, consecutive(2), kFloatNoise));
    return log.find("compiled") != std::string::npos;
  }

  [[nodiscard]] std::string error_of_running() const {
    return error_of([&] { return Rig(model, opener(options)).run(Role::decode, consecutive(2)); });
  }

  RandomWeights random;
  steps::Model model = model_reading(random.matrix(gguf::Format::f32, 2048, 32));
  opencl::Options options = test_options();
  TempFolder folder;
  std::string log;
};

TEST_F(Runtime, TheCacheServesOnlyWholeBinariesOfTheSameDriver) {
  options.cache_folder = folder.path();
  EXPECT_TRUE(compiles());
  EXPECT_FALSE(compiles());

  const fs::path binary = fs::directory_iterator(folder / "programs")->path();
  EXPECT_EQ(fs::status(binary.parent_path()).permissions(), fs::perms::owner_all);
  for (const uintmax_t size : {fs::file_size(binary) / 2, uintmax_t{0}}) {
    fs::resize_file(binary, size);
    EXPECT_TRUE(compiles());
    EXPECT_FALSE(compiles());
  }
  options.profile.driver += " updated";
  EXPECT_TRUE(compiles());
}

TEST_F(Runtime, ACacheThatCannotBeWrittenOnlyCostsTime) {
  options.cache_folder = folder.write("a file", "") / "cache";
  EXPECT_TRUE(compiles());
  EXPECT_THAT(log, HasSubstr("was not kept"));
}

TEST_F(Runtime, AModelThatCannotFitIsRefusedBeforeItLoads) {
  options.profile.memory = 100'000;
  model.release = [](Bytes) { ADD_FAILURE() << "weights were read"; };
  EXPECT_THAT(error_of_running(), testing::AllOf(HasSubstr("too little memory"), HasSubstr("the weights")));
}

TEST_F(Runtime, AFailedAllocationNamesMemory) {
  const Replaced<&Api::clCreateBuffer> full([](cl_context, cl_mem_flags, size_t, void*, cl_int* status) -> cl_mem {
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return nullptr;
  });
  EXPECT_THAT(error_of_running(), HasSubstr("too little memory"));
}

TEST_F(Runtime, AFailedBuildNamesTheKernel) {
  static const auto build = opencl::api().clBuildProgram;
  const Replaced<&Api::clBuildProgram> failing(
      [](cl_program program, cl_uint count, const cl_device_id* ids, const char*, auto... rest) {
        return build(program, count, ids, "-D embed_stage=1", rest...);
      });
  EXPECT_THAT(error_of_running(), HasSubstr("could not compile the kernel embed"));
}

TEST_F(Runtime, AWiderBatchIsBuiltAsideOrGivenUp) {
  append(model, steps::Projection{.parts = {{random.matrix(gguf::Format::f32, 32, 32)}}}, 32);
  Rig rig(model, opener(options));
  EXPECT_FALSE(rig.backend().prepare_aside(2, 0));
  while (!rig.backend().prepare_aside(2, 0)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_THAT(log, HasSubstr("compiled matvec"));

  const Replaced<&Api::clBuildProgram> failing([](auto...) -> cl_int { return CL_BUILD_PROGRAM_FAILURE; });
  while (log.find("verifies no drafts in batches of 4") == std::string::npos)
    ASSERT_FALSE(rig.backend().prepare_aside(4, 0));
  EXPECT_TRUE(rig.agrees(Role::decode, consecutive(2), kFloatNoise));
}

TEST_F(Runtime, ALostDeviceIsAnError) {
  const Replaced<&Api::clEnqueueNDRangeKernel> lost([](auto...) -> cl_int { return CL_OUT_OF_RESOURCES; });
  EXPECT_THAT(error_of_running(), HasSubstr("could not run a kernel"));
}

TEST_F(Runtime, GroupsShrinkToWhatABuiltKernelAllows) {
  static const auto ask_driver = opencl::api().clGetKernelWorkGroupInfo;
  const Replaced<&Api::clGetKernelWorkGroupInfo> limited(
      [](cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info name, size_t size, void* value, size_t* used) {
        const cl_int status = ask_driver(kernel, id, name, size, value, used);
        if (name == CL_KERNEL_WORK_GROUP_SIZE) *static_cast<size_t*>(value) = 32;
        return status;
      });
  options.profile.nvidia_driver = false;
  EXPECT_TRUE(compiles());
  EXPECT_THAT(log, HasSubstr("groups of 32 at most"));
}

TEST_F(Runtime, ManyUnitsWithGroupsOf64ShareFewTiles) {
  options.profile.is_gpu = true;
  options.profile.compute_units = 100;
  options.profile.largest_group = 64;
  options.tuning.reset();
  model = model_reading(random.table(random.exact_vector(size_t{65} * 704), 704));
  append(model, steps::Projection{.parts = {{random.matrix(gguf::Format::q4_0, 129, 704)}}}, 129);
  Rig rig(model, opener(options));
  EXPECT_TRUE(rig.agrees(Role::decode, consecutive(13), kFloatNoise));
  EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(37), kFloatNoise));
  EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(65), rounding().on_matrix_units ? kBfloatNoise : kFloatNoise));
}

TEST_F(Runtime, ReplayingSetsNoArgumentAndAllocatesNothing) {
  Rig rig(model, opener(options));
  rig.backend().set_sampling(0, {});
  rig.backend().pick(Role::decode, consecutive(1));
  rig.backend().pick_again();
  rig.backend().finish();
  const Replaced<&Api::clSetKernelArg> no_arguments([](auto...) -> cl_int { return CL_INVALID_OPERATION; });
  const uint64_t memory = rig.backend().memory_in_use();
  EXPECT_TRUE(rig.backend().pick_again());
  EXPECT_GE(rig.backend().take_picks().front(), 0);
  EXPECT_EQ(rig.backend().memory_in_use(), memory);
}

TEST_F(Runtime, ATokenOutsideTheVocabularyIsRefused) {
  Rig rig(model, opener(options));
  for (const steps::Token token : {-1, 2048}) {
    const std::vector<steps::Column> columns = {{token}};
    EXPECT_THAT(error_of([&] { return rig.run(Role::decode, columns); }), HasSubstr("use ids from 0 to 2047"));
  }
}

}  // namespace
}  // namespace clove::test
