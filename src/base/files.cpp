#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>

#include "base/error.h"

namespace clove {
namespace {

namespace fs = std::filesystem;

std::string_view remedy(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR: return "check the path";
    case EISDIR: return "name a file, not a folder";
    case EACCES:
    case EPERM:
    case EROFS: return "check its permissions, or use another place";
    case ENOSPC:
    case EDQUOT:
    case EFBIG: return "free some space, or use another disk";
    case ENOMEM: return "free some memory, or raise the process's limits";
    default: return "check the file and its disk";
  }
}

[[noreturn]] void fail_to(std::string_view action, const fs::path& path, int code = errno) {
  fail("cannot {} {} ({}): {}", action, path.string(), std::generic_category().message(code), remedy(code));
}

// Follows links, so that the file behind one is replaced and the link stays.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  return error ? path : target;
}

// A name beside `path` that no other writer picks, or none if `path` must not be replaced.
fs::path partial_name(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && (!fs::is_regular_file(status) || fs::equivalent(path, "/dev/stdout", ignored))) return {};
  if (!path.has_filename()) fail_to("write", path, ENOENT);
  std::random_device random;
  return path.parent_path() / fmt::format("clove-{:08x}{:08x}.partial", random(), random());
}

}  // namespace

Descriptor::Descriptor(const fs::path& path, int flags, const fs::path& name)
    : name_(name.empty() ? path : name), number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0) fail_to((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", name_);
}

Descriptor::~Descriptor() { ::close(number_); }

void Descriptor::write(const void* data, size_t size) const {
  for (Bytes rest(static_cast<const uint8_t*>(data), size); !rest.empty();) {
    const ssize_t written = ::write(number_, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) fail_to("write", name_);
    if (written > 0) rest = rest.subspan(written);
  }
}

void Descriptor::sync() const {
  if (::fsync(number_) != 0) fail_to("write", name_);
}

MappedFile::MappedFile(const fs::path& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);  // opening a pipe would wait for its writer
  struct stat status {};
  if (::fstat(file.number(), &status) != 0) fail_to("read", path);
  if (S_ISDIR(status.st_mode)) fail_to("read", path, EISDIR);
  if (!S_ISREG(status.st_mode)) fail("{} is a pipe or a device: save its content to a file first", path.string());
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), 0);
  if (address == MAP_FAILED) fail_to("map", path);
  bytes_ = {static_cast<const uint8_t*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(Bytes range) const {
  // A range below the mapping wraps around to a large offset.
  const uintptr_t offset = reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  if (range.empty() || offset > bytes_.size() || range.size() > bytes_.size() - offset) return;
  // A page fault also maps the pages around it, up to a page table's worth. Reading `range` may thus have brought
  // back the end of the range released before it, and over a large file that would add up.
  constexpr uintptr_t kPageTableSpan = 2 << 20;
  const size_t before = std::min(offset, reinterpret_cast<uintptr_t>(range.data()) % kPageTableSpan);
  ::madvise(const_cast<uint8_t*>(range.data() - before), range.size() + before, MADV_DONTNEED);
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(resolved(path)),
      partial_(partial_name(path_)),
      file_(partial_.empty() ? path : partial_, O_WRONLY | (partial_.empty() ? O_APPEND : O_CREAT | O_EXCL), path) {}

AtomicFile::~AtomicFile() {
  if (!partial_.empty()) ::unlink(partial_.c_str());
}

void AtomicFile::write(const void* data, size_t size) { file_.write(data, size); }

void AtomicFile::commit() {
  if (partial_.empty()) return;
  file_.sync();  // or a power cut could leave the name without the content
  if (::rename(partial_.c_str(), path_.c_str()) != 0) fail_to("write", path_);
  partial_.clear();
}

GrowingFile::GrowingFile(const fs::path& path) : file_(path, O_WRONLY | O_CREAT | O_APPEND) {}

FileLock::FileLock(const fs::path& path) : path_(path), file_(path, O_WRONLY | O_CREAT) {}

bool FileLock::try_lock() {
  if (::flock(file_.number(), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail_to("lock", path_);
  return false;
}

bool is_present(const fs::path& path) {
  std::error_code error;
  const bool present = fs::exists(path, error);
  if (error) fail_to("read", path, error.value());
  return present;
}

void create_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_to("create", path, error.value());
}

void create_private_folder(const fs::path& path) {
  create_folder(path);
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) fail_to("read", path);
  if (status.st_uid != ::geteuid()) fail("{} belongs to another user: give a --cache-dir of your own", path.string());
  if ((status.st_mode & 077) != 0 && ::chmod(path.c_str(), 0700) != 0) fail_to("protect", path);
}

std::string read_file(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  std::string content;
  std::array<char, 1 << 16> buffer;
  while (const ssize_t count = ::read(file.number(), buffer.data(), buffer.size())) {
    if (count < 0 && errno != EINTR) fail_to("read", path);
    if (count > 0) content.append(buffer.data(), count);
  }
  return content;
}

fs::path default_cache_folder() {
  // The XDG specification says to ignore a relative path.
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return fs::path(cache) / "clove";
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home != '\0') return fs::path(home) / ".cache" / "clove";
  fail("there is no home folder for the cache: set HOME, or give --cache-dir");
}

}  // namespace clove
