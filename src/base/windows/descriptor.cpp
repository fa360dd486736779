#include "base/descriptor.h"

#include <windows.h>

#include <algorithm>

namespace clove {
namespace {

namespace fs = std::filesystem;

HANDLE as_handle(intptr_t number) { return reinterpret_cast<HANDLE>(number); }  // NOLINT(performance-no-int-to-ptr)

// A call counts its bytes in 32 bits.
DWORD one_call(size_t bytes) { return std::min<size_t>(bytes, 1 << 30); }

HANDLE copy_of_stream(DWORD stream) {
  HANDLE self = GetCurrentProcess();
  HANDLE copy = nullptr;
  const BOOL copied = DuplicateHandle(self, GetStdHandle(stream), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
  return copied != FALSE ? copy : INVALID_HANDLE_VALUE;
}

HANDLE open_for(Descriptor::Purpose purpose, const fs::path& path) {
  if (path == L"/dev/stdin") return copy_of_stream(STD_INPUT_HANDLE);
  if (path == L"/dev/stdout") return copy_of_stream(STD_OUTPUT_HANDLE);
  const auto open = [&](DWORD access, DWORD disposition) {
    constexpr DWORD kSharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    return CreateFileW(path.c_str(), access, kSharing, nullptr, disposition, FILE_ATTRIBUTE_NORMAL, nullptr);
  };
  switch (purpose) {
    case Descriptor::Purpose::create: return open(GENERIC_WRITE, CREATE_NEW);
    case Descriptor::Purpose::stream: return open(GENERIC_WRITE, OPEN_EXISTING);
    case Descriptor::Purpose::grow: return open(FILE_GENERIC_WRITE & ~FILE_WRITE_DATA, OPEN_ALWAYS);
    case Descriptor::Purpose::lock: return open(GENERIC_WRITE, OPEN_ALWAYS);
    default: return open(GENERIC_READ, OPEN_EXISTING);
  }
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace

Descriptor::Descriptor(const fs::path& path, Purpose purpose, const fs::path& name)
    : name_(name.empty() ? path : name), handle_(reinterpret_cast<intptr_t>(open_for(purpose, path))) {
  if (as_handle(handle_) != INVALID_HANDLE_VALUE) return;
  const std::error_code cause = last_error();  // for a folder, it says only that access is denied
  fail_to(purpose == Purpose::read || purpose == Purpose::map ? "read" : "write", name_,
          is_folder(path) ? std::make_error_code(std::errc::is_a_directory) : cause);
}

Descriptor::~Descriptor() { CloseHandle(as_handle(handle_)); }

size_t Descriptor::read(std::span<char> buffer) const {
  DWORD count = 0;
  const BOOL done = ReadFile(as_handle(handle_), buffer.data(), one_call(buffer.size()), &count, nullptr);
  if (done == FALSE && GetLastError() != ERROR_BROKEN_PIPE) fail_to("read", name_);  // which is how a pipe ends
  return count;
}

size_t Descriptor::write_some(Bytes bytes) const {
  DWORD count = 0;
  const BOOL done = WriteFile(as_handle(handle_), bytes.data(), one_call(bytes.size()), &count, nullptr);
  if (done == FALSE) fail_to("write", name_);
  return count;
}

void Descriptor::sync() const {
  if (FlushFileBuffers(as_handle(handle_)) == FALSE) fail_to("write", name_);
}

bool Descriptor::try_lock() const {
  // Others can neither read nor write a locked byte, so it lies far past the end.
  OVERLAPPED place{};
  place.OffsetHigh = 1 << 30;
  constexpr DWORD kFlags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
  if (LockFileEx(as_handle(handle_), kFlags, 0, 1, 0, &place) != FALSE) return true;
  if (GetLastError() != ERROR_LOCK_VIOLATION) fail_to("lock", name_);
  return false;
}

Bytes Descriptor::map() const {
  if (GetFileType(as_handle(handle_)) != FILE_TYPE_DISK) fail_to_map_a_stream();
  LARGE_INTEGER size{};
  if (GetFileSizeEx(as_handle(handle_), &size) == FALSE) fail_to("read", name_);
  if (size.QuadPart == 0) return {};
  HANDLE section = CreateFileMappingW(as_handle(handle_), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (section == nullptr) fail_to("map", name_);
  const void* address = MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0);
  const std::error_code cause = last_error();
  CloseHandle(section);
  if (address == nullptr) fail_to("map", name_, cause);
  return {static_cast<const uint8_t*>(address), static_cast<size_t>(size.QuadPart)};
}

void unmap(Bytes mapping) { UnmapViewOfFile(mapping.data()); }

// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(Bytes mapping, size_t offset, size_t size) {
  VirtualUnlock(const_cast<uint8_t*>(mapping.data() + offset), size);
}

bool is_irreplaceable(const fs::path& path) {
  std::error_code ignored;
  const bool is_device = fs::absolute(path, ignored).native().starts_with(LR"(\\.\)");  // NUL becomes \\.\NUL
  return is_device || path == L"/dev/stdout" || is_folder(path);
}

std::error_code last_error() { return {static_cast<int>(GetLastError()), std::system_category()}; }

}  // namespace clove
