// Small tools for all test programs.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <string_view>

#include "base/error.h"

namespace clove::test {

// A fresh folder, removed with its content on destruction.
class TempFolder {
 public:
  TempFolder() {
    std::random_device random;
    path_ = std::filesystem::temp_directory_path() / fmt::format("clove-test-{:08x}{:08x}", random(), random());
    if (!std::filesystem::create_directory(path_)) fail("{} exists already: try again", path_.string());
  }
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Creates or replaces a file, and returns its path.
  std::filesystem::path write(std::string_view name, std::string_view content) const {  // NOLINT(*-nodiscard)
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

// The message of the Error that `action` throws. The test fails if there is none, or if it is not a single line.
template <typename Action>
std::string error_of(Action&& action) {
  try {
    static_cast<void>(action());
  } catch (const Error& error) {
    std::string message = error.what();
    EXPECT_EQ(message.find_first_of("\n\r\x1b"), std::string::npos) << message;
    return message;
  }
  ADD_FAILURE() << "no Error was thrown";
  return {};
}

}  // namespace clove::test
