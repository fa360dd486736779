#include "hub/cache.h"

#include <fmt/core.h>

#include <sstream>

#include "base/files.h"
#include "hub/names.h"

namespace clove::hub {

namespace fs = std::filesystem;

// The hub ignores case in a repository's name.
Cache::Cache(const fs::path& cache_folder, const std::string& repository)
    : folder_(cache_folder / "models-v1" / lower_case(repository)) {}

std::optional<fs::path> Cache::find(const std::string& tag) const {
  if (!is_present(folder_ / "tags" / tag)) return std::nullopt;
  std::istringstream lines(read_file(folder_ / "tags" / tag));
  std::optional<fs::path> first;
  uintmax_t size = 0;
  for (std::string path; std::getline(lines >> size >> std::ws, path);) {
    std::error_code error;
    if (fs::file_size(folder_ / path, error) != size || error) return std::nullopt;
    if (!first) first = folder_ / path;
  }
  return first;
}

void Cache::record(const std::string& tag, const std::vector<fs::path>& files) const {
  std::string lines;
  for (const fs::path& file : files) {
    lines += fmt::format("{} {}\n", fs::file_size(file), file.lexically_relative(folder_).string());
  }
  create_folder(folder_ / "tags");
  AtomicFile out(folder_ / "tags" / tag);
  out.write(lines.data(), lines.size());
  out.commit();
}

}  // namespace clove::hub
