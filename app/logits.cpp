#include "base/error.h"
#include "commands.h"
#include "engine/sequence.h"
#include "engine_flags.h"
#include "terminal.h"

namespace clove::app {
namespace {

// Of NumPy's format 1.0, for a C-ordered float32 matrix.
std::string npy_header(size_t rows, size_t columns) {
  constexpr std::string_view kMagicAndVersion("\x93NUMPY\x01\x00", 8);
  constexpr size_t kTextSize = 118;  // makes the whole header 128 bytes
  const std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return fmt::format("{}{:c}{:c}{:<{}}\n", kMagicAndVersion, kTextSize, 0, text, kTextSize - 1);
}

class Logits final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.require("--tokens", tokens_, "Token ids, as ID,ID,...");
    flags.require("-o,--output", output_, "File for the float32 array [tokens, vocabulary]");
    flags.add("--prefill", prefill_,
              "Take this many tokens as `run` takes a prompt, giving only their last row, and decode the rest");
    engine_.declare(flags);
    engine_.declare_context(flags);
    engine_.declare_sizes(flags);
  }

  void run() override {
    require_range("--prefill", prefill_, 0, static_cast<double>(tokens_.size()));
    const engine::Settings settings = engine_.settings();
    const gguf::File file(engine_.model.resolve());
    AtomicFile output(output_);
    engine::Engine engine(file, settings, tokens_.size(), ProgressBar("Loading"));

    const size_t rows = prefill_ == 0 ? tokens_.size() : tokens_.size() - prefill_ + 1;
    const std::string header = npy_header(rows, engine.model().vocabulary());
    output.write(header.data(), header.size());
    ProgressBar progress("Computing");
    size_t written = 0;
    const steps::LogitsReader write = [&](std::span<const float> row) {
      output.write(row.data(), row.size_bytes());
      progress(++written, rows);
    };

    engine::Sequence sequence(engine);
    const engine::Tokens tokens = tokens_;
    sequence.read_logits(prefill_ == 0 ? tokens : tokens.first(prefill_), tokens.size() - rows, write);
    while (sequence.size() < tokens.size()) sequence.read_logits(tokens.subspan(sequence.size(), 1), 0, write);
    output.commit();
    print_note(fmt::format("{}: wrote {} rows", engine.backend().device_name(), rows));
  }

 private:
  EngineFlags engine_;
  std::vector<int> tokens_;
  std::string output_;
  int prefill_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_logits_command() { return std::make_unique<Logits>(); }

}  // namespace clove::app
