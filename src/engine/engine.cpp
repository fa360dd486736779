#include "engine/engine.h"

#include "base/error.h"
#include "models/families.h"

namespace clove::engine {

void require_context(size_t tokens, uint32_t context) {
  if (tokens > context)
    fail("{} tokens do not fit the context of {}: shorten the prompt, or raise -c", tokens, context);
}

steps::Model model_for(const gguf::File& file, const Settings& settings) {
  steps::Model model = models::build_model(file);
  for (steps::Step& step : model.steps) {
    if (auto* attention = std::get_if<steps::Attention>(&step.operation)) attention->formats = settings.cache_formats;
  }
  return model;
}

Engine::Engine(const gguf::File& file, const Settings& settings, size_t least_context, const Progress& progress)
    : model_(model_for(file, settings)) {
  require_context(least_context, settings.capacity.context == 0 ? model_.trained_context : settings.capacity.context);
  loaded_ = load(model_, settings, static_cast<uint32_t>(least_context), progress);
}

}  // namespace clove::engine
