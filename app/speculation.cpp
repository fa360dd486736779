#include "speculation.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/printable.h"
#include "engine/draft_model_source.h"
#include "engine/ngram_source.h"
#include "terminal.h"

namespace clove::app {
namespace {

// llama.cpp's names. All its kinds of n-gram drafting are one here.
constexpr std::array<std::string_view, 8> kTypes = {"none",        "draft-simple",  "ngram",     "ngram-simple",
                                                    "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"};

}  // namespace

void Speculation::declare(Flags& flags) {
  flags.add("--spec-type", types_, "Sources of drafts: none, ngram or draft-simple (default: all there are)");
  flags.add("-md,--model-draft,--spec-draft-model", model_file_, "GGUF file of a smaller model that drafts");
  flags.add("-hfd,-hfrd,--hf-repo-draft,--spec-draft-hf", model_repository_, "The same from Hugging Face");
  flags.add("-ngld,--gpu-layers-draft,--n-gpu-layers-draft,--spec-draft-ngl", gpu_layers_, "As -ngl, for that model");
  flags.add("--spec-draft-n-max", longest_, "Most tokens in a draft; more than 15 count as 15");
  for (const char* names : {"--spec-draft-n-min", "--spec-draft-p-min,--draft-p-min"}) flags.ignore(names, 1, 1);
  flags.ignore("--spec-default", 0, 0);
}

bool Speculation::has_type(std::string_view prefix) const {
  return std::ranges::any_of(types_, [&](const std::string& type) { return type.starts_with(prefix); });
}

void Speculation::check() const {
  require_range("--spec-draft-n-max", longest_, 0, std::numeric_limits<int>::max());
  std::ignore = parse_layers("-ngld", gpu_layers_);
  for (const std::string& type : types_) {
    if (!std::ranges::contains(kTypes, type))
      throw UsageError(
          fmt::format("--spec-type '{}' is not supported: use none, ngram or draft-simple", printable(type)));
  }
  if (!model_file_.empty() && !model_repository_.empty())
    throw UsageError("name one draft model: give either -md or -hfd");
  if (has_type("draft") && !names_model())
    throw UsageError("--spec-type draft-simple needs a draft model: give -md FILE");
}

void Speculation::open(const ModelSource& main, const text::Tokenizer& tokenizer) {
  if (!drafts() || !names_model()) return;
  ModelSource source = main;
  source.file = model_file_;
  source.repository = model_repository_;
  engine::require_same_vocabulary(tokenizer, text::Tokenizer(file_.emplace(source.resolve()).metadata()));
}

// The main model is placed first, so that a draft model never changes where it runs, or its bits.
engine::Drafter* Speculation::load(const engine::Engine& main, engine::Settings settings,
                                   const steps::Sampling& sampling) {
  if (!drafts()) return nullptr;
  engine::Speculator& speculator = speculator_.emplace(main.backend(), longest_);
  if (types_.empty() || has_type("ngram")) speculator.add(std::make_unique<engine::NgramSource>());
  if (file_) {
    settings.wishes = {.gpu_layers = parse_layers("-ngld", gpu_layers_)};
    settings.device_memory_taken = main.planned_device_memory();
    engine::Engine& draft = engine_.emplace(*file_, settings, 0, ProgressBar("Loading the draft model"));
    speculator.add(std::make_unique<engine::DraftModelSource>(draft, main, sampling));
  }
  return &speculator;
}

std::string Speculation::summary() const {
  if (!speculator_ || speculator_->totals().drafted == 0) return "";
  const engine::DraftTotals& totals = speculator_->totals();
  return fmt::format("; {} of {} drafted tokens accepted, for about {:.2f}x the speed", totals.accepted, totals.drafted,
                     totals.seconds_without / totals.seconds);
}

}  // namespace clove::app
