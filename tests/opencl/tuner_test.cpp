#include "opencl/tuner.h"

#include "opencl/knobs.h"
#include "reopened.h"

namespace clove::test {
namespace {

using testing::HasSubstr;

using Tuner = Reopened;

TEST_F(Tuner, TakesNoCandidateThatIsWrong) {
  options.profile = opencl::restrict_to(opencl::Features::baseline, options.profile);
  options.tuning = opencl::limit_groups(opencl::default_tuning(options.profile), 32);
  options.store = std::make_shared<opencl::KernelStore>(kept, options.profile, options.log);
  options.tuning->plain_group = 64;
  add_product();
  model.steps.push_back(model.steps.back());
  layer.miscompile("token % 32", "0", "#define GROUP_SIZE 64");
  struct Enough {};
  const auto tell = [](const opencl::TuningTrial& trial) {
    EXPECT_EQ(trial.change, "largest_group=64");
    EXPECT_THAT(trial.fault, HasSubstr("% off"));
    EXPECT_FALSE(trial.taken);
    throw Enough();
  };
  EXPECT_THROW(opencl::tune(model, capacity, options, 1000, tell), Enough);
}

TEST_F(Tuner, AStoredTuningServesOnlyItsDriverAndFeatures) {
  using opencl::Features;
  const auto stored = [&](Features features) {
    return opencl::stored_tuning(opencl::KernelStore(kept, options.profile, options.log), features, options.log);
  };
  EXPECT_EQ(
      opencl::KernelStore(kept, options.profile, options.log).keep(opencl::tuning_entry(Features::native, "images=1")),
      "");
  EXPECT_EQ(stored(Features::native), "images=1");
  EXPECT_EQ(stored(Features::portable), "");
  options.profile.driver += " updated";
  EXPECT_EQ(stored(Features::native), "");
  EXPECT_THAT(notices, testing::ElementsAre(HasSubstr("the driver has changed")));
}

TEST(Knobs, ReadWhatTheyWriteAndNameMistakes) {
  const std::string changes = "matmul.group=128,images=1";
  EXPECT_EQ(opencl::changes_between({}, opencl::with_changes({}, changes)), changes);
  EXPECT_THAT(error_of([] { return opencl::with_changes({}, "matmul.group=100"); }),
              HasSubstr("one of 32, 64, 128, 256"));
  EXPECT_THAT(error_of([] { return opencl::with_changes({}, "speed=9"); }), HasSubstr("names nothing"));
}

// A tuning is found on one model and then serves all, so any mix of values must be right.
TEST_F(Tuner, SeededTuningsAreRight) {
  std::mt19937 choices(1);
  const steps::Routing routing = {.scores = 0, .used = 2};
  append(model, steps::Projection{.parts = {{random.experts(gguf::Format::q4_0, 64, 96, 64)}}, .routing = routing},
         192);
  const steps::Linear half = {random.matrix(gguf::Format::q8_0, 320, 192)};
  append(model, steps::Projection{.parts = {half, half}, .combine = steps::Combine::swiglu}, 320);
  append(model,
         steps::Attention{.heads = 4, .kv_heads = 1, .head_size = 64, .keys_are_values = true, .score_scale = 0.1F},
         256);
  if (!full_tests()) model.steps.resize(model.tail = 2);
  options.falls_back = false;
  capacity = {.context = 4096, .micro_batch = 1024};
  for (int round = 0; round < (full_tests() ? 24 : 1); ++round) {
    for (const opencl::Knob& knob : opencl::knobs())
      knob.field(options.tuning.value()) = knob.values[choices() % knob.values.size()];
    SCOPED_TRACE(opencl::changes_between({}, options.tuning.value()));
    Rig rig = open();
    EXPECT_NO_THROW(rig.backend().prepare(steps::Role::prefill, 32U << choices() % 6, 0, ignore_progress));
    EXPECT_NO_THROW(rig.backend().prepare(steps::Role::decode, 2U << choices() % 4, 0, ignore_progress));
  }
}

}  // namespace
}  // namespace clove::test
