#include "model_source.h"

#include <cstdlib>

#include "terminal.h"
#if __has_include("hub/hub.cpp")
#include "hub/hub.h"
#endif

namespace clove::app {
namespace {

std::string flag_or_variable(const std::string& flag, const char* variable, const std::string& otherwise) {
  if (!flag.empty()) return flag;
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing sets variables
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace

void ModelSource::declare(Flags& flags) {
  flags.add("-m,--model", file, "GGUF file");
  flags.add("-hf,-hfr,--hf-repo", repository, "Hugging Face repository, as OWNER/NAME[:QUANT]");
  flags.add("-hft,--hf-token", token, "Hugging Face token (default: HF_TOKEN)");
  flags.add("--hf-endpoint", endpoint, "Address of the hub (default: HF_ENDPOINT, or huggingface.co)");
  flags.toggle("--offline", offline, "Use only what is already in the cache");
  flags.add("--cache-dir", cache, "Folder for downloads and built kernels (default: ~/.cache/clove)");
}

std::filesystem::path ModelSource::resolve() const {
  if (file.empty() == repository.empty()) throw UsageError("name one model: give either -m FILE or -hf REPOSITORY");
  if (!file.empty()) return file;
#if __has_include("hub/hub.cpp")
  hub::Options options;
  options.cache_folder = cache_folder();
  options.endpoint = flag_or_variable(endpoint, "HF_ENDPOINT", options.endpoint);
  options.token = flag_or_variable(token, "HF_TOKEN", "");
  options.offline = offline;
  options.log = terminal_log(false);
  options.start_progress = [](std::string label) { return ProgressBar(std::move(label)); };
  return hub::fetch_model(repository, options);
#else
  throw UsageError(flag_or_variable("not built yet", "", ""));
#endif
}

}  // namespace clove::app
