#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "hub/hub.h"

namespace clove::hub {

struct RemoteFile {
  std::string path;  // within the repository
  uint64_t size = 0;
  bool large = false;  // held in Git LFS: `hash` is then the content's SHA-256, and otherwise Git's SHA-1 of the blob
  std::string hash;
};

// By path.
using Listing = std::map<std::string, RemoteFile, std::less<>>;

// The files on a repository's main branch. A path that could lead out of a folder is an Error.
Listing list_files(const std::string& repository, const Options& options);

}  // namespace clove::hub
