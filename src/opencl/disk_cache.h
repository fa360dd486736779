// A folder of entries, a file for each, that one user's processes share. All calls may come from several threads.
#pragma once

#include <filesystem>
#include <optional>

#include "base/files.h"
#include "opencl/container.h"

namespace clove::opencl {

// A note on disk that lasts as long as some work does, or for longer if the process dies.
class Attempt {
 public:
  Attempt(const std::filesystem::path& folder, const std::string& key);
  ~Attempt();
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

 private:
  std::filesystem::path stem_;
  std::optional<FileLock> lock_;
};

// Failures to write are Errors.
class DiskCache {
 public:
  // Binaries are code that this user will run, so it is an Error if the folder is someone else's.
  DiskCache(std::filesystem::path folder, uint64_t most_bytes);

  // Empty if there is no such file.
  [[nodiscard]] Contents find(const std::string& name) const;
  void store(const std::string& name, const Entry& entry) const;

  // Removes the files that have gone unused the longest, until the others fit.
  void trim() const;

  [[nodiscard]] std::unique_ptr<Attempt> attempt(const std::string& key) const;

  // The keys of the attempts whose processes have died. Each is told once.
  [[nodiscard]] std::vector<std::string> take_deaths() const;

 private:
  std::filesystem::path folder_;
  uint64_t most_bytes_;
};

}  // namespace clove::opencl
