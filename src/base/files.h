// Files, as the operating system gives them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>

namespace clove {

using Bytes = std::span<const uint8_t>;

// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  [[nodiscard]] Bytes bytes() const { return bytes_; }

  // Takes the pages of `range` out of this process's memory. They stay readable, from the file.
  // Does nothing if the range lies outside this file.
  void release(Bytes range) const;

 private:
  Bytes bytes_;
};

// A file that appears under its name, whole, at commit(), or never.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* data, size_t size);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  std::ofstream stream_;
};

// The bytes of a file or pipe.
std::string read_file(const std::filesystem::path& path);

// Where this user's downloads and built programs go by default.
std::filesystem::path default_cache_folder();

}  // namespace clove
