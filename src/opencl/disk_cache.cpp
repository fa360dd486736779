#include "opencl/disk_cache.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/numbers.h"

namespace clove::opencl {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAttempts = "attempts";
constexpr const char* kNote = ".note";
constexpr const char* kLock = ".lock";

fs::path with_extension(fs::path path, const char* extension) { return path.replace_extension(extension); }

// Other processes add and remove files meanwhile, so nothing here is an error.
std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator(); file.increment(error))
    files.push_back(*file);
  return files;
}

}  // namespace

// The note exists only while its lock is held, and the system frees the locks of a process that dies.
Attempt::Attempt(const fs::path& folder, const std::string& key)
    : stem_(folder / fmt::format("{}-{:08x}", key, std::random_device()())) {
  create_folder(folder);
  if (lock_.emplace(with_extension(stem_, kLock)).try_lock()) GrowingFile(with_extension(stem_, kNote)).write("", 0);
}

Attempt::~Attempt() {
  std::error_code ignored;
  fs::remove(with_extension(stem_, kNote), ignored);
  lock_.reset();
  fs::remove(with_extension(stem_, kLock), ignored);
}

DiskCache::DiskCache(fs::path folder, uint64_t most_bytes) : folder_(std::move(folder)), most_bytes_(most_bytes) {
  create_private_folder(folder_);
}

Contents DiskCache::find(const std::string& name) const {
  std::string bytes;
  try {
    bytes = read_file(folder_ / name);
  } catch (const Error&) {
    return {};
  }
  std::error_code ignored;
  fs::last_write_time(folder_ / name, fs::file_time_type::clock::now(), ignored);
  return read_container(bytes);
}

void DiskCache::store(const std::string& name, const Entry& entry) const {
  const std::string bytes = write_container({&entry, 1});
  AtomicFile file(folder_ / name);
  file.write(bytes.data(), bytes.size());
  file.commit();
}

void DiskCache::trim() const {
  constexpr uint64_t kDiskBlock = 4096;
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> files;
  std::error_code error;
  for (fs::path& file : files_in(folder_)) {
    const uint64_t size = fs::file_size(file, error);
    if (!error) files.emplace_back(fs::last_write_time(file, error), round_up(size, kDiskBlock), std::move(file));
  }
  std::sort(files.rbegin(), files.rend());
  uint64_t total = 0;
  for (const auto& [used, size, file] : files) {
    total += size;
    if (total > most_bytes_) fs::remove(file, error);
  }
}

std::unique_ptr<Attempt> DiskCache::attempt(const std::string& key) const {
  return std::make_unique<Attempt>(folder_ / kAttempts, key);
}

std::vector<std::string> DiskCache::take_deaths() const {
  std::vector<std::string> keys;
  std::error_code ignored;
  for (const fs::path& note : files_in(folder_ / kAttempts)) {
    if (note.extension() != kNote || !FileLock(with_extension(note, kLock)).try_lock()) continue;
    const std::string name = note.filename().string();
    if (fs::remove(note, ignored)) keys.push_back(name.substr(0, name.find('-')));
    fs::remove(with_extension(note, kLock), ignored);
  }
  return keys;
}

}  // namespace clove::opencl
