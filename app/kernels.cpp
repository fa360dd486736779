#include <algorithm>

#include "base/printable.h"
#include "commands.h"
#include "engine/kernel_jobs.h"
#include "engine_flags.h"
#include "terminal.h"

namespace clove::app {
namespace {

void print_entries(std::vector<opencl::Entry> entries) {
  constexpr size_t kLongest = 400;
  std::ranges::sort(entries, {}, [](const opencl::Entry& entry) {
    return std::tie(entry.device, entry.driver, entry.kind, entry.about);
  });
  for (const opencl::Entry* last = nullptr; const opencl::Entry& entry : entries) {
    if (last == nullptr || last->device != entry.device || last->driver != entry.driver)
      fmt::print("{}\n{}\n", printable(entry.device, kLongest), printable(entry.driver, kLongest));
    fmt::print("  {:<11} {:>9} bytes  {}\n", printable(entry.kind), entry.content.size(),
               printable(entry.about, kLongest));
    last = &entry;
  }
}

class Kernels final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.choice("action", action_, {"build", "list"}, "Build a pack for a model, or list what one holds");
    flags.add("pack", listed_, "The pack or library to list");
    flags.add("-o,--output", output_, "The pack to write");
    engine_.declare(flags);
    engine_.declare_context(flags);
    engine_.declare_sizes(flags);
  }

  void run() override {
    if (action_.empty()) throw UsageError("say what to do: `kernels build -m MODEL -o PACK`, or `kernels list PACK`");
    action_ == "build" ? build() : list();
  }

 private:
  void build() const {
    if (output_.empty() || !listed_.empty()) throw UsageError("name the pack to write with -o");
    const engine::Settings settings = engine_.settings();
    const std::filesystem::path model = engine_.model.resolve();
    const gguf::File file(model);
    if (is_present(output_) && std::filesystem::equivalent(model, output_))
      fail("-o names the model itself: name another file");
    AtomicFile output(output_);
    const std::vector<opencl::Entry> entries =
        engine::build_pack(engine::model_for(file, settings), settings, ProgressBar("Building kernels"));
    const std::string bytes = opencl::write_container(entries);
    output.write(bytes.data(), bytes.size());
    output.commit();
    print_note(fmt::format("Wrote {} for {}: {} programs, {} KiB", output_, entries.front().device,
                           std::ranges::count(entries, opencl::kProgram, &opencl::Entry::kind), bytes.size() >> 10));
  }

  void list() const {
    const std::string& path = listed_.empty() ? engine_.kernel_pack : listed_;
    if (path.empty()) throw UsageError("name the pack to list: `kernels list PACK`");
    const opencl::Supply supply = opencl::read_supply(
        path, opencl::is_library(path) ? engine::device_for_kernels(engine_.settings()) : opencl::DeviceProfile());
    print_entries(supply.pack.entries);
    for (const clove_multiply& entry : supply.multiplies) {
      fmt::print("  {:<11} {:>9} bytes  {} for {} {} in {}\n", "multiply", entry.code_size, printable(entry.kernel),
                 printable(entry.format), entry.experts != 0 ? "experts" : "matrices",
                 entry.prefill != 0 ? "prompts" : "decoding");
    }
    flush_results();
    if (!supply.pack.damage.empty()) fail("{} {}: replace it", path, supply.pack.damage);
  }

  EngineFlags engine_;
  std::string action_;
  std::string listed_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> make_kernels_command() { return std::make_unique<Kernels>(); }

}  // namespace clove::app
