#include <algorithm>
#include <functional>
#include <random>
#include <utility>

#include "base/clock.h"
#include "bench_report.h"
#include "commands.h"
#include "engine/sequence.h"
#include "engine/speculator.h"
#include "engine_flags.h"
#include "sampling_flags.h"
#include "terminal.h"

namespace clove::app {
namespace {

// Knows the reply, which starts at `first`.
class KnownDrafts final : public engine::DraftSource {
 public:
  KnownDrafts(size_t first, std::vector<engine::Token> reply) : first_(first), reply_(std::move(reply)) {}

  std::vector<engine::Token> draft(engine::Tokens text, size_t count) override {
    const engine::Tokens tokens = std::span(reply_).subspan(text.size() - first_, count);
    return {tokens.begin(), tokens.end()};
  }

 private:
  size_t first_;
  std::vector<engine::Token> reply_;
};

class Bench final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("-p,--n-prompt", prompts_, "Prompt lengths; up to 16 tokens are a batch with a pick after each");
    flags.add("-n,--n-gen", generations_, "Numbers of tokens to generate");
    flags.add("-d,--n-depth", depths_, "Numbers of tokens already in the cache");
    flags.add("-ub,--ubatch-size", micro_batches_, "Prompt tokens in one batch; 0 suits the device");
    flags.add("-ctk,--cache-type-k", key_types_, "Types of the cached keys: f16, q8_0 or q4_0");
    flags.add("-ctv,--cache-type-v", value_types_, "Types of the cached values");
    flags.add("-t,--threads", threads_, "Numbers of threads on the CPU; 0 for one on each core");
    flags.add("-ngl,--gpu-layers,--n-gpu-layers", gpu_layers_, "Numbers of layers on the GPU");
    flags.add("-ncmoe,--n-cpu-moe", cpu_expert_layers_, "Numbers of layers whose experts run on the CPU");
    flags.add("-r,--repetitions", repetitions_, "Timed runs of each test");
    flags.choice("-o,--output", format_, {"md", "csv", "jsonl"}, "Format of the results");
    flags.toggle("--profile", profiles_, "Also time each step on the device, which slows the totals");
    flags.choice("--drafts", drafts_, {"none", "right", "wrong"},
                 "Generate with drafts that are always right or wrong");
    engine_.declare(flags);
    sampling_.sampling.temperature = 0;
    sampling_.declare(flags);
  }

  void run() override {
    constexpr int kMostTokens = 1 << 22;
    for (const int count : prompts_) require_range("-p", count, 0, kMostTokens);
    for (const int count : generations_) require_range("-n", count, 0, kMostTokens);
    for (const int count : depths_) require_range("-d", count, 0, kMostTokens);
    require_range("-r", repetitions_, 1, kMostTokens);
    const int longest = std::max(std::ranges::max(prompts_), std::ranges::max(generations_));
    if (longest == 0) throw UsageError("there is nothing to measure: give -p or -n a number above zero");
    if (profiles_ && drafts_ != "none")
      throw UsageError("--profile would count the runs that learn the drafts: drop it");
    engine_.context = std::ranges::max(depths_) + longest;

    const std::vector<EngineFlags> variants = engine_variants();
    BenchReport report(format_);
    for (const std::filesystem::path& path : engine_.model.resolve_list()) {
      const gguf::File file(path);
      for (const EngineFlags& variant : variants) run_tests(file, path, variant, report);
    }
  }

 private:
  // Each is checked, so that a mistake does not wait for the earlier tests.
  [[nodiscard]] std::vector<EngineFlags> engine_variants() const {
    std::vector<EngineFlags> variants = {engine_};
    const auto vary = [&](const auto& values, auto set) {
      for (const EngineFlags& variant : std::exchange(variants, {})) {
        for (const auto& value : values) set(variants.emplace_back(variant)) = value;
      }
    };
    vary(gpu_layers_, [](EngineFlags& flags) -> auto& { return flags.placement.gpu_layers; });
    vary(cpu_expert_layers_, [](EngineFlags& flags) -> auto& { return flags.placement.cpu_expert_layers; });
    vary(micro_batches_, std::mem_fn(&EngineFlags::micro_batch));
    vary(key_types_, std::mem_fn(&EngineFlags::key_type));
    vary(value_types_, std::mem_fn(&EngineFlags::value_type));
    vary(threads_, std::mem_fn(&EngineFlags::threads));
    for (const EngineFlags& variant : variants) std::ignore = variant.settings();
    return variants;
  }

  void run_tests(const gguf::File& file, const std::filesystem::path& path, const EngineFlags& variant,
                 BenchReport& report) {
    engine::Settings settings = variant.settings();
    settings.times_steps = profiles_;
    const steps::Sampling sampling = sampling_.settings();
    engine::Engine engine(file, settings, engine_.context, ProgressBar("Loading"));
    const BenchResult setup = {path.string(),
                               {},
                               variant.features,
                               variant.key_type,
                               variant.value_type,
                               drafts_,
                               engine.backend().capacity().micro_batch};
    for (const int depth : depths_) {
      engine::Sequence sequence(engine, sampling);
      sequence.absorb(random_tokens(engine, depth), ProgressBar("Filling the cache"));
      sequence.checkpoint();
      const auto test = [&](int prompt, int generated) {
        if (prompt + generated == 0) return;
        BenchResult result = setup;
        result.prompt = prompt;
        result.generated = generated;
        result.depth = depth;
        measure(engine, sequence, result);
        report.print(result);
      };
      for (const int prompt : prompts_) test(prompt, 0);
      for (const int generated : generations_) test(0, generated);
    }
  }

  // One more run comes first, untimed, which builds the kernels and grows the cache.
  void measure(engine::Engine& engine, engine::Sequence& sequence, BenchResult& result) {
    const bool verifies = result.prompt > 0 && result.prompt <= static_cast<int>(steps::kWidestDecode);
    const engine::TokenReader go_on = [](engine::Token) {
      throw_if_interrupted();
      return true;
    };
    for (int run = 0; run <= repetitions_; ++run) {
      const std::vector<engine::Token> tokens = random_tokens(engine, std::max(result.prompt, 1));
      std::optional<engine::Speculator> drafter;
      if (drafts_ != "none" && result.generated > 0) {
        drafter.emplace(engine.backend(), engine::kLongestDraft).add(rehearse(engine, sequence, tokens, result));
      }
      Clock clock;
      if (verifies) {
        go_on(sequence.verify(tokens).back());
      } else {
        sequence.generate(tokens, std::max(result.generated, 1), go_on, ProgressBar("Reading the prompt"),
                          drafter ? &*drafter : nullptr);
      }
      const double seconds = clock.lap();
      sequence.truncate(result.depth);
      if (run == 0) {
        engine.backend().take_step_times();
      } else {
        result.seconds.push_back(seconds);
      }
    }
    result.profile = engine.backend().take_step_times();
    result.device = engine.backend().device_name();
    result.device_bytes = engine.backend().memory_in_use();
  }

  // Learns the reply to `prompt`, and builds the batches that drafts can need.
  std::unique_ptr<KnownDrafts> rehearse(const engine::Engine& engine, engine::Sequence& sequence, engine::Tokens prompt,
                                        const BenchResult& result) {
    std::vector<engine::Token> reply;
    const auto take = [&](engine::Token token) {
      throw_if_interrupted();
      reply.push_back(drafts_ == "right" ? token
                                         : static_cast<engine::Token>((token + 1) % engine.model().vocabulary()));
      return true;
    };
    sequence.generate(prompt, result.generated, take, ignore_progress);
    for (size_t columns = std::min<size_t>(reply.size(), steps::kWidestDecode); columns > 0; columns /= 2) {
      sequence.truncate(result.depth);
      sequence.verify(std::span(reply).first(columns));
    }
    sequence.truncate(result.depth);
    return std::make_unique<KnownDrafts>(result.depth + prompt.size(), std::move(reply));
  }

  std::vector<engine::Token> random_tokens(const engine::Engine& engine, size_t count) {
    std::vector<engine::Token> tokens(count);
    for (engine::Token& token : tokens) token = static_cast<engine::Token>(random_() % engine.model().vocabulary());
    return tokens;
  }

  EngineFlags engine_;
  SamplingFlags sampling_;
  std::vector<int> prompts_ = {512};
  std::vector<int> generations_ = {128};
  std::vector<int> depths_ = {0};
  std::vector<int> micro_batches_ = {0};
  std::vector<std::string> key_types_ = {"f16"};
  std::vector<std::string> value_types_ = {"f16"};
  std::vector<int> threads_ = {0};
  std::vector<std::string> gpu_layers_ = {"auto"};
  std::vector<int> cpu_expert_layers_ = {0};
  int repetitions_ = 5;
  std::string drafts_ = "none";
  std::string format_ = "md";
  bool profiles_ = false;
  std::mt19937 random_;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<Bench>(); }

}  // namespace clove::app
