#pragma once

#include <filesystem>
#include <string>

#include "base/callbacks.h"

namespace clove::hub {

// A file's hash as the hub gives it, in hexadecimal: see RemoteFile::large.
std::string checksum(const std::filesystem::path& path, bool large, const Progress& progress);

}  // namespace clove::hub
