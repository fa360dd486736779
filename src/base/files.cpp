#include "base/files.h"

#include <array>
#include <random>

#include "base/error.h"

namespace clove {
namespace {

namespace fs = std::filesystem;
using Purpose = Descriptor::Purpose;

// Follows links, so that the file behind one is replaced and the link stays.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  return error ? path : target;
}

// A name beside `path` that no other writer picks.
fs::path partial_name(const fs::path& path) {
  if (!path.has_filename()) fail_to("write", path, std::make_error_code(std::errc::no_such_file_or_directory));
  std::random_device random;
  return path.parent_path() / fmt::format("clove-{:08x}{:08x}.partial", random(), random());
}

}  // namespace

MappedFile::MappedFile(const fs::path& path) : bytes_(Descriptor(path, Purpose::map).map()) {}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) unmap(bytes_);
}

void MappedFile::release(Bytes range) const {
  // A range below the mapping wraps around to a large offset.
  const uintptr_t offset = reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  if (range.empty() || offset > bytes_.size() || range.size() > bytes_.size() - offset) return;
  drop_pages(bytes_, offset, range.size());
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(resolved(path)),
      partial_(is_irreplaceable(path) ? fs::path() : partial_name(path_)),
      file_(partial_.empty() ? path : partial_, partial_.empty() ? Purpose::stream : Purpose::create, path) {}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (!partial_.empty()) fs::remove(partial_, ignored);
}

void AtomicFile::write(const void* data, size_t size) { file_.write(data, size); }

void AtomicFile::commit() {
  if (partial_.empty()) return;
  file_.sync();  // or a power cut could leave the name without the content
  std::error_code error;
  fs::rename(partial_, path_, error);
  if (error) fail_to("write", path_, error);
  partial_.clear();
}

bool is_present(const fs::path& path) {
  std::error_code error;
  const bool present = fs::exists(path, error);
  if (error) fail_to("read", path, error);
  return present;
}

void create_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_to("create", path, error);
}

void create_private_folder(const fs::path& path) {
  create_folder(path);
  if (!make_private(path)) fail("{} belongs to another user: give a --cache-dir of your own", path.string());
}

std::string read_file(const fs::path& path) {
  const Descriptor file(path, Purpose::read);
  std::string content;
  std::array<char, 1 << 16> buffer;
  while (const size_t count = file.read(buffer)) content.append(buffer.data(), count);
  return content;
}

}  // namespace clove
