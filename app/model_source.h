#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/files.h"
#include "flags.h"

namespace clove::app {

// The flags that name a model: a file, or a repository on the hub.
struct ModelSource {
  void declare(Flags& flags);

  // The GGUF file, downloaded and converted first if need be.
  [[nodiscard]] std::filesystem::path resolve() const;

  // Takes -m as a comma list.
  [[nodiscard]] std::vector<std::filesystem::path> resolve_list() const;

  [[nodiscard]] std::filesystem::path cache_folder() const {
    return cache.empty() ? default_cache_folder() : std::filesystem::path(cache);
  }

  std::string file;
  std::string repository;
  std::string token;
  std::string endpoint;
  std::string cache;
  bool offline = false;
};

}  // namespace clove::app
