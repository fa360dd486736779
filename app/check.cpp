#include "commands.h"
#include "device_report.h"
#include "engine/kernel_jobs.h"
#include "engine/sample_model.h"
#include "engine_flags.h"
#include "terminal.h"

namespace clove::app {
namespace {

class Check final : public Command {
 public:
  void declare(Flags& flags) override {
    engine_.declare(flags);
    engine_.declare_context(flags);
    engine_.declare_sizes(flags);
  }

  void run() override {
    const engine::Settings settings = engine_.settings();
    const opencl::DeviceProfile device = engine::device_for_kernels(settings);
    std::optional<gguf::File> file;
    std::string name = "the built-in sample";
    if (!engine_.model.file.empty() || !engine_.model.repository.empty()) {
      const std::filesystem::path path = engine_.model.resolve();
      file.emplace(path);
      name = path.filename().string();
    }
    steps::RandomWeights random;
    const steps::Model model = file ? engine::model_for(*file, settings) : engine::sample_model(random);

    fmt::print("Clove {}, checking {} on {}\n", CLOVE_VERSION, name, device.name);
    print_device_details(device);
    fmt::print("\n| Step | Batch | Kernels | Variant | Error | Result |\n|---|---|---|---|--:|---|\n");
    flush_results();
    const std::string route = engine::check_kernels(
        model, settings, file.has_value(), [&](const opencl::Finding& finding) { print_row(finding); },
        [](uint64_t, uint64_t) { throw_if_interrupted(); });
    fmt::print("\n{} right, {} failed. Runs on: {}\n", right_, failed_, route);
    flush_results();
    if (failed_ > 0) fail("some kernels fail on this device, and others take their place: please report the table");
    if (right_ == 0) fail("no step runs on the device, so nothing was checked: drop -ngl or --route");
  }

 private:
  // Each row is out before the next trial, which might crash.
  void print_row(const opencl::Finding& finding) {
    ++(finding.fault.empty() ? right_ : failed_);
    fmt::print("| {} | {} {} | {} | {} | {:.1e} | {} |\n", finding.step,
               finding.role == steps::Role::decode ? "decode" : "prompt", finding.columns, finding.kernels,
               finding.variant, finding.error, finding.fault.empty() ? "right" : "FAILED: " + finding.fault);
    flush_results();
    throw_if_interrupted();
  }

  EngineFlags engine_;
  size_t right_ = 0;
  size_t failed_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<Check>(); }

}  // namespace clove::app
