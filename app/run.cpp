#include <algorithm>
#include <iterator>
#include <limits>

#include "base/clock.h"
#include "base/error.h"
#include "commands.h"
#include "engine/sequence.h"
#include "engine_flags.h"
#include "sampling_flags.h"
#include "speculation.h"
#include "terminal.h"
#include "text/text_file.h"
#include "text/tokenizer.h"
#include "text/utf8_stream.h"

namespace clove::app {
namespace {

void show(std::string_view text) {
  fmt::print("{}", text);
  flush_results();
}

// Prints a reply as it comes, and times it.
class Reply {
 public:
  explicit Reply(const text::Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  bool take(text::Token token) {
    const double seconds = clock_.lap();
    if (++tokens_ == 1) prompt_seconds_ = seconds;
    if (tokens_ > 2) reply_seconds_ += seconds;
    throw_if_interrupted();
    if (std::ranges::contains(tokenizer_.end_tokens(), token)) return false;
    // Some models have more logits than tokens. The spare ones print nothing.
    if (static_cast<size_t>(token) < tokenizer_.size()) show(stream_.push(tokenizer_.piece(token)));
    return true;
  }

  void end() {
    show(stream_.finish() + "\n");
    if (tokens_ == 0) prompt_seconds_ = clock_.lap();
  }

  // The first token comes with the prompt, so it counts towards the prompt's time. The second may wait for kernels.
  [[nodiscard]] std::string summary(size_t prompt_tokens) const {
    std::string line = fmt::format("prompt {} tokens at {:.1f} tokens/s, reply {} tokens", prompt_tokens,
                                   static_cast<double>(prompt_tokens) / prompt_seconds_, tokens_);
    if (tokens_ > 2) line += fmt::format(" at {:.1f} tokens/s", static_cast<double>(tokens_ - 2) / reply_seconds_);
    return line;
  }

 private:
  const text::Tokenizer& tokenizer_;
  text::Utf8Stream stream_;
  Clock clock_;
  size_t tokens_ = 0;
  double prompt_seconds_ = 0;
  double reply_seconds_ = 0;
};

class Run final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("-p,--prompt", prompt_, "Text to continue");
    flags.add("-f,--file", prompt_file_, "UTF-8 file with the text to continue");
    flags.add("-n,--predict,--n-predict", limit_, "Most tokens to generate; -1 goes on until the model ends");
    flags.toggle("--raw,-no-cnv,--no-conversation", raw_, "Continue the text as it is, with no chat template");
    flags.toggle("--ignore-eos", ignore_end_, "Never pick a token that ends the reply");
    engine_.declare(flags);
    engine_.declare_context(flags);
    engine_.declare_sizes(flags);
    sampling_.declare(flags);
    speculation_.declare(flags);
  }

  void run() override {
    require_range("-n", limit_, -2, std::numeric_limits<int>::max());
    const engine::Settings settings = engine_.settings();
    steps::Sampling sampling = sampling_.settings();
    speculation_.check();
    const std::string prompt_text = read_prompt();

    const std::filesystem::path path = engine_.model.resolve();
    Clock clock;
    const gguf::File file(path);
    const text::Tokenizer tokenizer(file.metadata());
    const std::vector<text::Token> prompt = tokenizer.encode(prompt_text, {});
    sampling.banned.assign(tokenizer.suppressed_tokens().begin(), tokenizer.suppressed_tokens().end());
    if (ignore_end_) std::ranges::copy(tokenizer.end_tokens(), std::back_inserter(sampling.banned));
    speculation_.open(engine_.model, tokenizer);
    engine::Settings for_prompt = settings;
    for_prompt.first_prompt = prompt.size();
    engine::Engine engine(file, for_prompt, prompt.size(), ProgressBar("Loading"));
    engine::Sequence sequence(engine, sampling);
    sequence.prepare(prompt.size(), ProgressBar("Building kernels"));
    engine::Drafter* drafter = speculation_.load(engine, settings, sampling);
    const double load_seconds = clock.lap();
    settings.log(LogLevel::detail, fmt::format("seed {}", sampling.seed));

    Reply reply(tokenizer);
    const size_t limit = limit_ < 0 ? std::numeric_limits<size_t>::max() : limit_;
    const engine::Stop stop = sequence.generate(
        prompt, limit, [&](text::Token token) { return reply.take(token); }, ProgressBar("Reading the prompt"),
        drafter);
    reply.end();
    if (stop == engine::Stop::context_full) {
      print_note(fmt::format("the reply stopped because the context of {} tokens is full: raise -c", sequence.size()));
    }
    print_note(fmt::format("{}: loaded in {:.1f} s, {}{}", engine.backend().device_name(), load_seconds,
                           reply.summary(prompt.size()), speculation_.summary()));
  }

 private:
  [[nodiscard]] std::string read_prompt() const {
    if (prompt_.empty() == prompt_file_.empty()) throw UsageError("give one prompt: either -p TEXT or -f FILE");
    if (!prompt_.empty()) return prompt_;
    std::string text = text::read_text_file(prompt_file_);
    if (text.ends_with('\n')) text.pop_back();  // editors add it
    if (text.empty()) fail("{} is empty: give some text to continue", prompt_file_);
    return text;
  }

  EngineFlags engine_;
  SamplingFlags sampling_;
  Speculation speculation_;
  std::string prompt_;
  std::string prompt_file_;
  int limit_ = -1;
  bool raw_ = false;
  bool ignore_end_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<Run>(); }

}  // namespace clove::app
