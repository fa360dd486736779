#pragma once

#include <filesystem>
#include <string>

#include "hub/hub.h"
#include "hub/listing.h"

namespace clove::hub {

// Fetches a repository's files. The caller holds the repository's lock.
struct Downloader {
  const std::string& repository;
  const Options& options;
  std::filesystem::path partial_folder;  // where unfinished files wait for the next run, named by their hash

  // Puts `file` at its path below `folder`, unless it is there already. It appears only once it is verified.
  void fetch(const RemoteFile& file, const std::filesystem::path& folder) const;
};

}  // namespace clove::hub
