#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace clove {
namespace {

namespace fs = std::filesystem;

int open_flags(Descriptor::Purpose purpose) {
  switch (purpose) {
    case Descriptor::Purpose::read: return O_RDONLY;
    case Descriptor::Purpose::map: return O_RDONLY | O_NONBLOCK;
    case Descriptor::Purpose::create: return O_WRONLY | O_CREAT | O_EXCL;
    case Descriptor::Purpose::stream: return O_WRONLY | O_APPEND;
    default: return O_WRONLY | O_CREAT | O_APPEND;
  }
}

}  // namespace

Descriptor::Descriptor(const fs::path& path, Purpose purpose, const fs::path& name)
    : name_(name.empty() ? path : name), handle_(::open(path.c_str(), open_flags(purpose) | O_CLOEXEC, 0666)) {
  if (handle_ < 0) fail_to(purpose == Purpose::read || purpose == Purpose::map ? "read" : "write", name_);
}

Descriptor::~Descriptor() { ::close(handle_); }

size_t Descriptor::read(std::span<char> buffer) const {
  const ssize_t count = TEMP_FAILURE_RETRY(::read(handle_, buffer.data(), buffer.size()));
  if (count < 0) fail_to("read", name_);
  return count;
}

size_t Descriptor::write_some(Bytes bytes) const {
  const ssize_t count = TEMP_FAILURE_RETRY(::write(handle_, bytes.data(), bytes.size()));
  if (count < 0) fail_to("write", name_);
  return count;
}

void Descriptor::sync() const {
  if (::fsync(handle_) != 0) fail_to("write", name_);
}

bool Descriptor::try_lock() const {
  if (::flock(handle_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail_to("lock", name_);
  return false;
}

Bytes Descriptor::map() const {
  struct stat status{};
  if (::fstat(handle_, &status) != 0) fail_to("read", name_);
  if (S_ISDIR(status.st_mode)) fail_to("read", name_, std::make_error_code(std::errc::is_a_directory));
  if (!S_ISREG(status.st_mode)) fail_to_map_a_stream();
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, handle_, 0);
  if (address == MAP_FAILED) fail_to("map", name_);
  return {static_cast<const uint8_t*>(address), size};
}

void unmap(Bytes mapping) { ::munmap(const_cast<uint8_t*>(mapping.data()), mapping.size()); }

void drop_pages(Bytes mapping, size_t offset, size_t size) {
  // A page fault also maps the pages around it, up to a page table's worth. Reading this range may thus have brought
  // back the end of the range dropped before it, and over a large file that would add up.
  constexpr uintptr_t kPageTableSpan = 2 << 20;
  const uint8_t* start = mapping.data() + offset;
  const size_t before = std::min(offset, reinterpret_cast<uintptr_t>(start) % kPageTableSpan);
  ::madvise(const_cast<uint8_t*>(start - before), size + before, MADV_DONTNEED);
}

bool is_irreplaceable(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::exists(status) && (!fs::is_regular_file(status) || fs::equivalent(path, "/dev/stdout", ignored));
}

bool make_private(const fs::path& folder) {
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0) fail_to("read", folder);
  if (status.st_uid != ::geteuid()) return false;
  if ((status.st_mode & 077) != 0 && ::chmod(folder.c_str(), 0700) != 0) fail_to("protect", folder);
  return true;
}

std::error_code last_error() { return {errno, std::generic_category()}; }

}  // namespace clove
