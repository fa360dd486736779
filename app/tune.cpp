#include "commands.h"
#include "engine/kernel_jobs.h"
#include "engine_flags.h"
#include "terminal.h"

namespace clove::app {
namespace {

void print_trial(const opencl::TuningTrial& trial) {
  print_note(trial.fault.empty() ? fmt::format("{}: {:.2f}x in {}{}", trial.change, trial.speed_up, trial.workload,
                                               trial.taken ? ", taken" : "")
                                 : fmt::format("{}: refused, since {}", trial.change, trial.fault));
  throw_if_interrupted();
}

class Tune final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("--seconds", seconds_, "After this long, no further candidate is started");
    engine_.declare(flags);
    engine_.declare_context(flags);
    engine_.declare_sizes(flags);
  }

  void run() override {
    require_range("--seconds", seconds_, 1, 86400);
    const engine::Settings settings = engine_.settings();
    const std::string device = engine::device_for_kernels(settings).name;
    const gguf::File file(engine_.model.resolve());
    const std::string changes = engine::tune(engine::model_for(file, settings), settings, seconds_, print_trial);
    print_note(fmt::format("{}: kept {} for later runs", device,
                           changes.empty() ? "the defaults" : "these changes to the defaults"));
    fmt::print("{}\n", changes);
  }

 private:
  EngineFlags engine_;
  int seconds_ = 100;
};

}  // namespace

std::unique_ptr<Command> make_tune_command() { return std::make_unique<Tune>(); }

}  // namespace clove::app
