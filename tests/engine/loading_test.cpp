// What runs where, with a real OpenCL device as the GPU.
#include <fstream>

#include "devices.h"
#include "opencl/api.h"

namespace clove::test {
namespace {

using placement::Side;
using testing::HasSubstr;

struct Loading : testing::Test {
  Loading() {
    settings.log = [this](LogLevel /*level*/, std::string_view line) { log += fmt::format("{}\n", line); };
  }

  // The logits of a prompt's end and of two more tokens. It notes what ran where.
  std::vector<float> logits(const engine::Settings& tried) {
    engine::Engine engine(file, tried, 0, ignore_progress);
    engine::Sequence sequence(engine);
    std::vector<float> all;
    for (const size_t count : {100, 1, 1}) {
      std::vector<engine::Token> tokens(count);
      std::iota(tokens.begin(), tokens.end(), 0);
      sequence.read_logits(tokens, count - 1, [&](std::span<const float> row) { all.append_range(row); });
    }
    route = engine.backend().device_name();
    return all;
  }

  // Logits are about 3, and a wrong key or weight moves them by as much.
  void expect_the_cpus_logits() {
    const std::vector<float> expected = logits(settings_for("cpu", settings.capacity));
    EXPECT_THAT(logits(settings), testing::Pointwise(testing::FloatNear(0.1F), expected));
  }

  TinyModel tiny;
  const gguf::File& file = tiny.open(gguf::Format::f32);
  engine::Settings settings = settings_for("opencl", {.sequences = 2, .context = 600, .micro_batch = 100});
  std::string log;
  std::string route;
};

TEST_F(Loading, TheCpuGoesOnFromThePromptWithTheDevicesCacheAndWeights) {
  settings.wishes.decode = Side::cpu;
  expect_the_cpus_logits();
  EXPECT_THAT(route, HasSubstr("; generation on CPU"));
}

TEST_F(Loading, AStepThatCannotBeBuiltRunsOnTheCpu) {
  static const auto build = opencl::api().clBuildProgram;
  opencl::api().clBuildProgram = [](cl_program program, cl_uint count, const cl_device_id* ids, const char* options,
                                    auto... rest) {
    return build(program, count, ids, fmt::format("{} -D attend_decode_stage=1", options).c_str(), rest...);
  };
  settings.capacity.context = 200000;  // which changes only the attention programs, so that they are not in the cache
  expect_the_cpus_logits();
  opencl::api().clBuildProgram = build;
  EXPECT_THAT(log, HasSubstr("the CPU takes over 'attention'"));
  EXPECT_THAT(route, HasSubstr("with attention of 2 layers on CPU"));
}

TEST_F(Loading, RememberedTimingsDecideTheRouteAndDamagedOnesAreMadeAgain) {
  settings.measures_routes = engine::Measuring::always;
  const engine::Engine first(file, settings, 0, ignore_progress);
  const std::filesystem::path kept = std::filesystem::directory_iterator(settings.cache_folder / "routes")->path();
  std::ofstream(kept)
      << R"({"version": 1, "seconds": {"prefill": {"gpu": 1, "cpu": 5}, "decode": {"gpu": 3, "cpu": 2}, "attention": []}})";
  logits(settings);
  EXPECT_THAT(route, HasSubstr("; generation on CPU"));
  EXPECT_THAT(log, HasSubstr("decode takes 3000000.0 us a token on the GPU"));
  std::ofstream(kept) << R"({"version": 1, "seco)";
  const engine::Engine again(file, settings, 0, ignore_progress);
  EXPECT_THAT(read_file(kept), HasSubstr("per_position"));
}

TEST_F(Loading, AContextThatWasNotAskedForEndsWithTheDevicesMemory) {
  TinyModel longer;
  longer.set("context_length", 1U << 20);
  settings.capacity = {};
  settings.device_memory = 16 << 20;
  const engine::Engine engine(longer.open(), settings, 0, ignore_progress);
  EXPECT_THAT(engine.backend().device_name(), testing::Not(HasSubstr(" on CPU")));
  EXPECT_THAT(engine.backend().capacity().context, testing::AllOf(testing::Gt(4096), testing::Lt((16 << 20) / 512)));
}

}  // namespace
}  // namespace clove::test
