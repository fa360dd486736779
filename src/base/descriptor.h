// An open file. posix/ and windows/ each implement it, and files.h is built on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

namespace clove {

using Bytes = std::span<const uint8_t>;

// Closed on destruction. Others may rename or remove the file meanwhile. A failure is an Error that names the file.
// On every system, /dev/stdin and /dev/stdout name the standard streams.
class Descriptor {
 public:
  enum class Purpose {
    read,
    map,     // does not wait for a pipe's writer
    create,  // the file must not exist
    stream,  // the file must exist, and may be a device or a pipe
    grow,    // created if absent, and written at its end
    lock,    // created if absent
  };

  // Errors call the file `name`, or `path` if that is empty.
  Descriptor(const std::filesystem::path& path, Purpose purpose, const std::filesystem::path& name = {});
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  // The number of bytes read, which is 0 only at the end.
  [[nodiscard]] size_t read(std::span<char> buffer) const;
  void write(const void* data, size_t size) const;

  // Waits until what was written is on the disk.
  void sync() const;

  // False if another Descriptor holds the lock, in any process. It hinders nothing but other locks.
  [[nodiscard]] bool try_lock() const;

  // The whole file, read-only, until unmap(), which may come after destruction.
  [[nodiscard]] Bytes map() const;

 private:
  [[nodiscard]] size_t write_some(Bytes bytes) const;
  [[noreturn]] void fail_to_map_a_stream() const;

  std::filesystem::path name_;
  intptr_t handle_;
};

void unmap(Bytes mapping);

// Takes the pages of a part of a mapping out of this process's memory.
void drop_pages(Bytes mapping, size_t offset, size_t size);

// Whether `path` is something that no new file may take the place of: a folder, a device, a pipe or standard output.
bool is_irreplaceable(const std::filesystem::path& path);

// Keeps other users out of a folder. False if it belongs to one of them.
[[nodiscard]] bool make_private(const std::filesystem::path& folder);

// Why this thread's last call to the system failed.
std::error_code last_error();

// The Error "cannot ACTION PATH (CAUSE): REMEDY".
[[noreturn]] void fail_to(std::string_view action, const std::filesystem::path& path,
                          std::error_code cause = last_error());

}  // namespace clove
