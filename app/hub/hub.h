// Models by name, from the Hugging Face hub or a server like it.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/callbacks.h"

namespace clove::hub {

struct Options {
  std::filesystem::path cache_folder;
  std::string endpoint = "https://huggingface.co";
  std::string token;  // sent to the endpoint's own scheme, host and port, and nowhere else
  bool offline = false;
  Log log = ignore_log;

  // Called once for each step: look-up, wait, download, check, conversion. The Progress may throw to stop it.
  std::function<Progress(std::string label)> start_progress = [](const std::string&) { return ignore_progress; };

  // A transfer that receives nothing for this long has failed.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(30);
};

// The GGUF file of OWNER/NAME[:QUANT], or its first part. It is downloaded, and converted if it is in safetensors,
// unless the cache has it: then the network is not used at all.
std::filesystem::path fetch_model(std::string_view repo_and_quant, const Options& options);

}  // namespace clove::hub
