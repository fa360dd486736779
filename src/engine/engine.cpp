#include "engine/engine.h"

#include <algorithm>

#include "base/error.h"
#include "models/families.h"
#include "opencl/backend.h"

namespace clove::engine {

void require_context(size_t tokens, uint32_t context) {
  if (tokens > context)
    fail("{} tokens do not fit the context of {}: shorten the prompt, or raise -c", tokens, context);
}

Engine::Engine(const gguf::File& file, const Settings& settings, size_t least_context, const Progress& progress)
    : model_(models::build_model(file)) {
  for (steps::Step& step : model_.steps) {
    if (auto* attention = std::get_if<steps::Attention>(&step.operation)) attention->formats = settings.cache_formats;
  }
  opencl::BackendOptions options = {.capacity = settings.capacity,
                                    .cache_folder = settings.cache_folder,
                                    .times_steps = settings.times_steps,
                                    .log = settings.log};
  if (options.capacity.context == 0) options.capacity.context = model_.trained_context;
  require_context(least_context, options.capacity.context);
  options.profile = opencl::restrict_to(settings.features, opencl::choose_device(settings.device));
  if (settings.max_buffer != 0)
    options.profile.largest_buffer = std::min(options.profile.largest_buffer, settings.max_buffer);
  backend_ = opencl::load_model(model_, options, progress);

  const uint32_t granted = backend_->capacity().context;
  if (granted < std::max<size_t>(least_context, settings.capacity.context)) {
    fail("buffers of {} bytes hold a context of only {} tokens: raise --max-buffer, or lower -c and shorten the prompt",
         options.profile.largest_buffer, granted);
  }
}

}  // namespace clove::engine
