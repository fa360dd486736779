#include "model_source.h"

#include <cstdlib>
#include <sstream>

#include "hub/hub.h"
#include "terminal.h"

namespace clove::app {
namespace {

#ifdef CLOVE_HUB
std::string flag_or_variable(const std::string& flag, const char* variable, const std::string& otherwise) {
  if (!flag.empty()) return flag;
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::filesystem::path fetch(const ModelSource& source) {
  hub::Options options;
  options.cache_folder = source.cache_folder();
  options.endpoint = flag_or_variable(source.endpoint, "HF_ENDPOINT", options.endpoint);
  options.token = flag_or_variable(source.token, "HF_TOKEN", "");
  options.offline = source.offline;
  options.log = terminal_log(false);
  options.start_progress = [](std::string label) { return ProgressBar(std::move(label)); };
  return hub::fetch_model(source.repository, options);
}
#else
std::filesystem::path fetch(const ModelSource& /*source*/) {
  throw UsageError("this build cannot download models: download the GGUF file yourself, and give -m FILE");
}
#endif

}  // namespace

void ModelSource::declare(Flags& flags) {
  flags.add("-m,--model", file, "GGUF file");
  flags.add("-hf,-hfr,--hf-repo", repository, "Hugging Face repository, as OWNER/NAME[:QUANT]");
  flags.add("-hft,--hf-token", token, "Hugging Face token (default: HF_TOKEN)");
  flags.add("--hf-endpoint", endpoint, "Address of the hub (default: HF_ENDPOINT, or huggingface.co)");
  flags.toggle("--offline", offline, "Use only what is already in the cache");
  flags.add("--cache-dir", cache,
            "Folder for downloads and built kernels (default: ~/.cache/clove, or %LOCALAPPDATA%\\clove)");
}

std::filesystem::path ModelSource::resolve() const {
  if (file.empty() == repository.empty()) throw UsageError("name one model: give either -m FILE or -hf REPOSITORY");
  return file.empty() ? fetch(*this) : std::filesystem::path(file);
}

std::vector<std::filesystem::path> ModelSource::resolve_list() const {
  std::vector<std::filesystem::path> paths;
  std::istringstream list(repository.empty() ? file : "");
  for (std::string path; std::getline(list, path, ',');) paths.emplace_back(path);
  return paths.empty() ? std::vector{resolve()} : paths;
}

}  // namespace clove::app
