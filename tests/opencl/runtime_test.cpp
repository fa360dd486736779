// What happens when a driver says no, or works within limits.
#include <thread>

#include "reopened.h"

namespace clove::test {
namespace {

using opencl::Api;
using steps::Role;
using testing::HasSubstr;

using Runtime = Reopened;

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

TEST_F(Runtime, AWiderBatchIsBuiltAsideOrGivenUp) {
  add_product();
  Rig rig = open();
  EXPECT_FALSE(rig.backend().prepare_aside(2, 0));
  while (!rig.backend().prepare_aside(2, 0)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_THAT(log, HasSubstr("compiled matvec"));

  layer.miscompile("first + second", "2 * first + second");
  while (!log.contains("verifies no drafts in batches of 4")) ASSERT_FALSE(rig.backend().prepare_aside(4, 0));
  EXPECT_TRUE(rig.agrees(Role::decode, consecutive(2), kFloatNoise));
}

TEST_F(Runtime, AShortPromptDoesNotWaitForDeepAttention) {
  append(model,
         steps::Attention{.heads = 1, .kv_heads = 1, .head_size = 32, .keys_are_values = true, .score_scale = 0.2F},
         32);
  options.tuning.value().attention.unsplit_values = 1;
  capacity.context = 400;
  kept.cache_folder.clear();
  Rig rig = open();
  rig.backend().prepare(Role::decode, 2, 0, ignore_progress);
  EXPECT_THAT(log, testing::AllOf(HasSubstr("compiled attend_decode"), testing::Not(HasSubstr("merge_splits"))));
  rig.backend().prepare(Role::decode, 2, 15, ignore_progress);
  EXPECT_THAT(log, HasSubstr("compiled merge_splits"));
}

TEST_F(Runtime, ALostDeviceIsAnError) {
  Rig rig = open();
  rig.run(Role::decode, consecutive(2));
  layer.skipped_launches["embed"] = CL_OUT_OF_RESOURCES;
  EXPECT_THAT(error_of([&] { return rig.run(Role::decode, consecutive(2)); }), HasSubstr("could not run a kernel"));
}

TEST_F(Runtime, WorkThatIsDroppedInSilenceIsAnError) {
  Rig rig = open();
  rig.backend().set_sampling(0, {});
  rig.backend().pick(Role::decode, consecutive(1));
  EXPECT_GE(rig.backend().take_picks().front(), 0);
  for (const char* kernel : {"embed", "sum_up_logits", "pick"}) layer.skipped_launches[kernel] = CL_SUCCESS;
  rig.backend().pick(Role::decode, consecutive(1));
  EXPECT_THAT(error_of([&] { return rig.backend().take_picks(); }), HasSubstr("dropped work"));
}

TEST_F(Runtime, BuffersOfAMegabyteAndGroupsOf64Suffice) {
  layer.answer(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong{1 << 20});
  layer.answer(CL_DEVICE_MAX_WORK_GROUP_SIZE, size_t{64});
  options.profile = test_options().profile;
  append(model, steps::Projection{.parts = {{random.matrix(gguf::Format::q8_0, 20001, 64)}}}, 20001);
  compiles();
  EXPECT_EQ(layer.launches["matvec"], 2 * 2);  // in two pieces, for the self-check and then for the batch
  EXPECT_THAT(notices, testing::IsEmpty());
}

TEST_F(Runtime, CommandBuffersGiveTheBitsOfLaunches) {
  if (!options.profile.command_buffers) GTEST_SKIP() << "the driver has none";
  add_product();
  const Rows launched = open().run(Role::decode, consecutive(7), 2);
  options.tuning.value().replays = 1;
  options.tuning.value().decode_flush = 1;
  layer.launches.clear();
  EXPECT_EQ(open().run(Role::decode, consecutive(7), 2), launched);
  EXPECT_THAT(layer.launches, testing::IsEmpty());
}

TEST_F(Runtime, GroupsShrinkToWhatABuiltKernelAllows) {
  static const auto ask_driver = opencl::api().clGetKernelWorkGroupInfo;
  const Replaced<&Api::clGetKernelWorkGroupInfo> limited(
      [](cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info name, size_t size, void* value, size_t* used) {
        const cl_int status = ask_driver(kernel, id, name, size, value, used);
        if (name == CL_KERNEL_WORK_GROUP_SIZE) *static_cast<size_t*>(value) = 32;
        return status;
      });
  options.profile.quirks.understates_group_limit = false;
  EXPECT_TRUE(compiles());
  EXPECT_THAT(log, HasSubstr("groups of 32 at most"));
}

TEST_F(Runtime, ManyUnitsWithGroupsOf64ShareFewTiles) {
  options.profile.is_gpu = true;
  options.profile.compute_units = 100;
  options.profile.largest_group = 64;
  options.tuning.reset();
  options.falls_back = false;
  model = model_reading(random.table(random.exact_vector(size_t{65} * 704), 704));
  append(model, steps::Projection{.parts = {{random.matrix(gguf::Format::q4_0, 129, 704)}}}, 129);
  Rig rig = open();
  EXPECT_TRUE(rig.agrees(Role::decode, consecutive(13), kFloatNoise));
  EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(37), kFloatNoise));
  EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(65), rounding().on_matrix_units ? kBfloatNoise : kFloatNoise));
}

TEST_F(Runtime, ReplayingSetsNoArgumentAndAllocatesNothing) {
  Rig rig = open();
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
  Rig rig = open();
  for (const steps::Token token : {-1, 2048}) {
    const std::vector<steps::Column> batch = {{token}};
    EXPECT_THAT(error_of([&] { return rig.run(Role::decode, batch); }), HasSubstr("use ids from 0 to 2047"));
  }
}

}  // namespace
}  // namespace clove::test
