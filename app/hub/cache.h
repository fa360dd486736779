#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace clove::hub {

// One repository's folder in the cache:
//
//   models-v1/OWNER/NAME/
//     tags/TAG     the files of a whole model, a line of "SIZE PATH" each; written last
//     files/       GGUF files as the repository has them
//     converted/   GGUF files made from safetensors
//     work/        unfinished downloads, and safetensors until they are converted
//     lock         held by the one process that may change the folder
//
// Readers need no lock. A change of this layout, or a fix to what conversion writes, takes a new version.
class Cache {
 public:
  Cache(const std::filesystem::path& cache_folder, const std::string& repository);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  // The first file of the model, if all of its files are still there at their sizes.
  [[nodiscard]] std::optional<std::filesystem::path> find(const std::string& tag) const;

  // `files` lie below folder().
  void record(const std::string& tag, const std::vector<std::filesystem::path>& files) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace clove::hub
