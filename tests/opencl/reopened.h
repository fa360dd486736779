// A small model that tests of the runtime open again and again, as so many runs of a program would.
#pragma once

#include "driver_layer.h"
#include "tested_device.h"

namespace clove::test {

struct Reopened : testing::Test {
  Reopened() {
    options.checks = options.falls_back = true;
    options.log = [this](LogLevel level, std::string_view line) {
      log += fmt::format("{}\n", line);
      if (level == LogLevel::notice) notices.emplace_back(line);
    };
  }

  // With a new store, and an empty log.
  Rig open() {
    log.clear();
    notices.clear();
    layer.sources = 0;
    options.store = std::make_shared<opencl::KernelStore>(kept, options.profile, options.log);
    return {model, opener(options, capacity)};
  }

  // Runs it afresh, expects the right result, and says whether that took the compiler.
  bool compiles() {
    EXPECT_TRUE(open().agrees(role, consecutive(columns), noise));
    return layer.sources > 0;
  }

  std::string error_of_running() {
    return error_of([&] { return open().run(role, consecutive(columns)); });
  }

  void add_product(gguf::Format format = gguf::Format::q8_0) {
    append(model, steps::Projection{.parts = {{random.matrix(format, 64, 64)}}}, 64);
  }

  DriverLayer layer;
  RandomWeights random;
  steps::Model model = model_reading(random.table(random.exact_vector(size_t{2048} * 64), 64));
  opencl::Options options = test_options();
  steps::Capacity capacity = RigOptions().capacity;
  steps::Role role = steps::Role::decode;
  uint32_t columns = 2;
  double noise = kFloatNoise;
  TempFolder folder;
  opencl::StoreSettings kept = {.cache_folder = folder / "cache"};
  std::string log;
  std::vector<std::string> notices;
};

}  // namespace clove::test
