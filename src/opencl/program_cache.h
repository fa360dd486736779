// Built programs on disk, a file for each. A missing, stale or damaged file is a miss, never an error.
//
// A file is the 8 bytes "CLOVEPB" and the format's version, the XXH3-64 of the binary, and the driver's binary.
// Its name is the XXH3-128 of the key.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace clove::opencl {

class ProgramCache {
 public:
  explicit ProgramCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // `key` is all that the binary depends on.
  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;

  // An exception if the folder cannot be written.
  void store(std::string_view key, std::string_view binary) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(std::string_view key) const;

  std::filesystem::path folder_;
};

}  // namespace clove::opencl
