#include "model_source.h"

#include <cstdlib>
#include <sstream>

#include "hub/hub.h"
#include "terminal.h"

namespace clove::app {
namespace {

std::string flag_or_variable(const std::string& flag, const char* variable, const std::string& otherwise) {
  if (!flag.empty()) return flag;
  const char* value = std::getenv(variable);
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
  hub::Options options;
  options.cache_folder = cache_folder();
  options.endpoint = flag_or_variable(endpoint, "HF_ENDPOINT", options.endpoint);
  options.token = flag_or_variable(token, "HF_TOKEN", "");
  options.offline = offline;
  options.log = terminal_log(false);
  options.start_progress = [](std::string label) { return ProgressBar(std::move(label)); };
  return hub::fetch_model(repository, options);
}

std::vector<std::filesystem::path> ModelSource::resolve_list() const {
  std::vector<std::filesystem::path> paths;
  std::istringstream list(repository.empty() ? file : "");
  for (std::string path; std::getline(list, path, ',');) paths.emplace_back(path);
  return paths.empty() ? std::vector{resolve()} : paths;
}

}  // namespace clove::app
