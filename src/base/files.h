// Files, as the operating system gives them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace clove {

inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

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

// A file that appears under its name, whole, at commit(), or never. Of several writers, the last to commit wins.
// A device, a pipe or standard output cannot be replaced, and is written to directly.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* data, size_t size);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;  // empty when writing directly, and after commit()
  Descriptor file_;
};

// A file that grows at its end, over several runs. It is created if absent.
class GrowingFile {
 public:
  explicit GrowingFile(const std::filesystem::path& path) : file_(path, Descriptor::Purpose::grow) {}

  void write(const void* data, size_t size) { file_.write(data, size); }
  void sync() { file_.sync(); }

 private:
  Descriptor file_;
};

// A lock between processes, held until destruction or the end of the process. The file is created if absent.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path) : file_(path, Descriptor::Purpose::lock) {}

  // False if someone else holds it.
  [[nodiscard]] bool try_lock() { return file_.try_lock(); }

 private:
  Descriptor file_;
};

// Whether `path` exists. It is an Error if that cannot be known.
bool is_present(const std::filesystem::path& path);

// Creates a folder and those above it, unless they exist.
void create_folder(const std::filesystem::path& path);

// The same, and nobody else may read it or add to it. An Error if it belongs to someone else.
void create_private_folder(const std::filesystem::path& path);

// The bytes of a file or pipe.
std::string read_file(const std::filesystem::path& path);

// Where this user's downloads and built programs go by default.
std::filesystem::path default_cache_folder();

}  // namespace clove
