// Drivers that miscompile, refuse or crash.
#include <csignal>
#include <cstdlib>

#include "reopened.h"

namespace clove::test {
namespace {

using gguf::Format;
using steps::Role;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Its first variant has groups of 256, and the next ones do not.
struct FallingBack : Reopened {
  static constexpr const char* kFirstVariant = "#define GROUP_SIZE 256";

  FallingBack() {
    options.profile = opencl::restrict_to(opencl::Features::baseline, options.profile);
    options.profile.is_gpu = false;
    options.profile.largest_group = 256;
    options.tuning = opencl::default_tuning(options.profile);
    options.tuning->largest_group = options.tuning->plain_group = 256;
  }

  void expect_next_variant(const char* why) {
    compiles();
    EXPECT_THAT(notices, ElementsAre(AllOf(HasSubstr("'embed' fails"), HasSubstr(why),
                                           HasSubstr("using the variant 'default'"))));
  }
};

TEST_F(FallingBack, AWrongResultLeadsToTheNextVariantAndIsRemembered) {
  layer.miscompile("token % 32", "token % 16", kFirstVariant);
  expect_next_variant("% off");
  layer.launches.clear();
  expect_next_variant("% off");
  EXPECT_EQ(layer.sources, 0);
  EXPECT_EQ(layer.launches["embed"], 1);
}

TEST_F(FallingBack, AFailedBuildIsRememberedUntilItIsRetried) {
  layer.miscompile("embed_stage(layout", "missing(layout", kFirstVariant);
  expect_next_variant("could not compile the kernel embed");
  expect_next_variant("could not compile the kernel embed");
  EXPECT_EQ(layer.sources, 0);
  layer.on_source = [](std::string&) {};
  kept.retries = true;
  EXPECT_TRUE(compiles());
  EXPECT_THAT(notices, IsEmpty());
}

// The process that dies runs this test from its start, and learns the folder from its environment.
TEST_F(FallingBack, ABuildThatKilledTheLastProcessIsNotTriedAgain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("CLOVE_TEST_SHARED_CACHE", kept.cache_folder.c_str(), 0);
  kept.cache_folder = setting("CLOVE_TEST_SHARED_CACHE", "");
  layer.on_source = [&](std::string& source) {
    if (!source.contains(kFirstVariant)) return;
    std::filesystem::remove_all(folder.path());
    std::ignore = raise(SIGKILL);
  };
  EXPECT_EXIT(compiles(), testing::KilledBySignal(SIGKILL), "");
  unsetenv("CLOVE_TEST_SHARED_CACHE");
  expect_next_variant("killed an earlier process");
  expect_next_variant("killed an earlier process");
}

TEST_F(FallingBack, OneDeathCountsForAnHourAndTwoForGood) {
  const opencl::KernelStore store(kept, options.profile, ignore_log);
  store.keep({.kind = opencl::kDeaths, .key = "a", .content = fmt::format("1 {}", std::time(nullptr) - 4000)});
  store.keep({.kind = opencl::kDeaths, .key = "b", .content = fmt::format("2 {}", std::time(nullptr) - 4000)});
  EXPECT_FALSE(store.deaths("a").rule_out);
  EXPECT_TRUE(store.deaths("b").rule_out);
}

TEST_F(FallingBack, AStepWithNoVariantLeftIsUnbuildable) {
  layer.skipped_launches["embed"] = CL_INVALID_KERNEL_ARGS;
  EXPECT_THROW(open().run(role, consecutive(1)), steps::Unbuildable);
  EXPECT_THAT(notices, testing::Contains(HasSubstr("do not run")));
}

TEST_F(FallingBack, ALostDeviceIsNotBlamedOnEveryVariant) {
  layer.skipped_launches["embed"] = CL_OUT_OF_RESOURCES;
  Rig rig = open();
  static const DriverLayer* watched = &layer;
  static const auto finish = opencl::api().clFinish;
  const Replaced<&opencl::Api::clFinish> lost(
      [](cl_command_queue queue) { return watched->launches.empty() ? finish(queue) : CL_INVALID_COMMAND_QUEUE; });
  EXPECT_THAT(error_of([&] { return rig.run(role, consecutive(1)); }), HasSubstr("could not finish"));
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(FallingBack, WeightsThatAreNotFiniteOrFarLargerAreNoFaultOfTheKernels) {
  std::vector<float> weights = random.vector(size_t{2048} * 64);
  for (size_t i = 0; i < 64; ++i) weights[i] *= 1e4F;
  for (const float odd : {1.0F, NAN}) {
    weights[size_t{1234} * 64] = odd;
    model.steps.resize(1);
    append(model, steps::Projection{.parts = {{random.table(weights, 64)}}}, 2048);
    kept.retries = true;
    open().run(role, consecutive(1));
    EXPECT_THAT(notices, IsEmpty());
  }
}

TEST_F(FallingBack, APlanMayStartAtAStepThatSharesItsNormedInput) {
  steps::Projection step = {.norm = steps::RmsNorm{random.vector(64, 1, 0.1F), 1e-5F},
                            .parts = {{random.matrix(gguf::Format::q8_0, 64, 64)}}};
  append(model, step, 64);
  step.output = 1;
  step.adds_to_output = true;
  model.steps.push_back({"sharer", step});
  model.tail = 1;
  kept.cache_folder.clear();
  open().backend().prepare(steps::Role::decode, 2, 0, ignore_progress);
  EXPECT_THAT(log, HasSubstr("compiled encode"));
  EXPECT_THAT(notices, IsEmpty());
}

struct Miscompilation {
  const char* name;
  const char* step;  // that is to be blamed
  Role role;
  uint32_t columns;
  const char* from;
  const char* to;
};

std::ostream& operator<<(std::ostream& out, const Miscompilation& fault) { return out << fault.name; }

// Only the step that is to be blamed, and what it needs, so that little is compiled.
struct SelfCheck : Reopened, testing::WithParamInterface<Miscompilation> {
  void add(std::string_view step) {
    if (step == "product" || step == "embed") add_product();
    if (step == "attention") {
      append(
          model,
          steps::Attention{
              .heads = 1, .kv_heads = 1, .head_size = 32, .keys_are_values = true, .score_scale = 0.1F, .window = 300},
          32);
      options.tuning.value().attention.unsplit_values = 1;
      capacity.context = 600;
    }
    if (step == "experts") {
      const steps::Routing routing = {.scores = 0, .used = 2};
      append(model, steps::Projection{.parts = {{random.experts(Format::q4_0, 64, 32, 64)}}, .routing = routing}, 64);
    }
    if (model.steps.size() > 1 && step != "embed") model.steps.back().name = step;
  }
};

TEST_P(SelfCheck, Finds) {
  const Miscompilation& fault = GetParam();
  add(fault.step);
  options.profile.capabilities.matrix_units = false;
  options.tuning.value().matvec.team_registers = options.tuning.value().matvec.widest_prompt = 0;
  options.falls_back = false;
  layer.miscompile(fault.from, fault.to);
  Rig rig = open();
  EXPECT_THAT(error_of([&] {
                rig.backend().prepare(fault.role, fault.columns, 0, ignore_progress);
                return 0;
              }),
              AllOf(HasSubstr(fmt::format("'{}' fails", fault.step)), HasSubstr("its kernels")));
}

INSTANTIATE_TEST_SUITE_P(
    Each, SelfCheck,
    testing::Values(
        Miscompilation{"WrongHeaders", "embed", Role::decode, 1, "header[1 + lane / 4]", "header[2 - lane / 4]"},
        Miscompilation{"OneColumnOfAPrompt", "product", Role::prefill, 64, "at = c * TURN_CELLS",
                       "at = (own.first + c == 5 ? c - 1 : c) * TURN_CELLS"},
        Miscompilation{"AnUnwrittenTile", "product", Role::decode, 1, "finishes && lane / PART_LANES",
                       "tile != 1 && finishes && lane / PART_LANES"},
        Miscompilation{"AnExpertsWeight", "experts", Role::decode, 1, "values *= factors.weight", "values *= 0.25f"},
        Miscompilation{"AWindowTooWide", "attention", Role::prefill, 32, "(uint4)0, (uint4)reach",
                       "(uint4)0, (uint4)INT_MAX"},
        Miscompilation{"TheMergeOfSplits", "attention", Role::decode, 1, "(float4)(state.top, state.total, 0, 0)",
                       "(float4)(state.top, 1, 0, 0)"},
        Miscompilation{"ABannedToken", "sampling", Role::decode, 1, "< sampling->banned_count", "< 0"}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace clove::test
