#pragma once

#include <optional>
#include <string>

#include "engine/speculator.h"
#include "engine_flags.h"
#include "text/tokenizer.h"

namespace clove::app {

// The flags that say where drafts come from, and the draft model that they name.
class Speculation {
 public:
  void declare(Flags& flags);

  // A UsageError for a bad value.
  void check() const;

  // Fetches and opens the draft model, if there is one. One that does not suit is refused before any weights load.
  void open(const ModelSource& main, const text::Tokenizer& tokenizer);

  // Null if nothing drafts. `main` must last as long as that is used.
  engine::Drafter* load(const engine::Engine& main, engine::Settings settings, const steps::Sampling& sampling);

  // A clause for the end of a run's summary. Empty if nothing was drafted.
  [[nodiscard]] std::string summary() const;

 private:
  [[nodiscard]] bool has_type(std::string_view prefix) const;
  [[nodiscard]] bool names_model() const { return !model_file_.empty() || !model_repository_.empty(); }
  [[nodiscard]] bool drafts() const { return longest_ > 0 && !has_type("none"); }

  std::vector<std::string> types_;
  std::string model_file_;
  std::string model_repository_;
  std::string gpu_layers_ = "auto";
  int longest_ = engine::kLongestDraft;

  std::optional<gguf::File> file_;
  std::optional<engine::Engine> engine_;
  std::optional<engine::Speculator> speculator_;
};

}  // namespace clove::app
