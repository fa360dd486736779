#include "engine/perplexity.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "commands.h"
#include "engine_flags.h"
#include "terminal.h"
#include "text/text_file.h"
#include "text/tokenizer.h"

namespace clove::app {
namespace {

class Perplexity final : public Command {
 public:
  void declare(Flags& flags) override {
    engine_.context = 512;
    flags.require("-f,--file", text_file_, "UTF-8 text to score");
    flags.add("-c,--ctx-size", engine_.context, "Tokens in each chunk");
    flags.add("--chunks", most_chunks_, "Most chunks to score; -1 for all");
    engine_.declare(flags);
    engine_.declare_sizes(flags);
  }

  void run() override {
    require_range("-c", engine_.context, 4, std::numeric_limits<int>::max());
    if (most_chunks_ != -1) require_range("--chunks", most_chunks_, 1, std::numeric_limits<int>::max());
    const engine::Settings settings = engine_.settings();
    std::string content = text::read_text_file(text_file_);
    if (content.ends_with('\n')) content.pop_back();

    const gguf::File file(engine_.model.resolve());
    const text::Tokenizer tokenizer(file.metadata());
    std::vector<text::Token> tokens = tokenizer.encode(content, {.parse_special = false});
    const size_t chunk = engine_.context;
    if (tokens.size() < chunk) {
      fail("{} has {} tokens, too few for one chunk of {}: use a longer text, or lower -c", text_file_, tokens.size(),
           chunk);
    }
    if (most_chunks_ != -1) tokens.resize(std::min(tokens.size(), chunk * most_chunks_));

    engine::Engine engine(file, settings, chunk, ProgressBar("Loading"));
    const engine::Perplexity result =
        engine::measure_perplexity(engine, tokens, chunk, tokenizer.bos(), ProgressBar("Scoring"));
    fmt::print("Final estimate: PPL = {:.4f} +/- {:.5f}\n", result.value, result.standard_error);
    print_note(fmt::format("{}: scored {} tokens", engine.backend().device_name(), result.tokens));
  }

 private:
  EngineFlags engine_;
  std::string text_file_;
  int most_chunks_ = -1;
};

}  // namespace

std::unique_ptr<Command> make_perplexity_command() { return std::make_unique<Perplexity>(); }

}  // namespace clove::app
