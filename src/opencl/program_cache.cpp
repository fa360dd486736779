#include "opencl/program_cache.h"

#include <xxhash.h>

#include "base/error.h"
#include "base/files.h"

namespace clove::opencl {
namespace {

constexpr std::string_view kMagicAndVersion = "CLOVEPB\x01";
constexpr size_t kHeaderSize = kMagicAndVersion.size() + sizeof(XXH64_hash_t);

std::string header_for(std::string_view binary) {
  const XXH64_hash_t checksum = XXH3_64bits(binary.data(), binary.size());
  return std::string(kMagicAndVersion).append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

}  // namespace

std::filesystem::path ProgramCache::path_of(std::string_view key) const {
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return folder_ / fmt::format("{:016x}{:016x}.bin", hash.high64, hash.low64);
}

std::optional<std::string> ProgramCache::find(std::string_view key) const {
  std::string contents;
  try {
    contents = read_file(path_of(key));
  } catch (const Error&) {
    return std::nullopt;
  }
  if (contents.size() <= kHeaderSize) return std::nullopt;
  std::string binary = contents.substr(kHeaderSize);
  if (!contents.starts_with(header_for(binary))) return std::nullopt;
  return binary;
}

void ProgramCache::store(std::string_view key, std::string_view binary) const {
  // Binaries are code that this user will run, so nobody else may add any.
  std::filesystem::create_directories(folder_);
  std::filesystem::permissions(folder_, std::filesystem::perms::owner_all);
  AtomicFile file(path_of(key));
  file.write(header_for(binary).data(), kHeaderSize);
  file.write(binary.data(), binary.size());
  file.commit();
}

}  // namespace clove::opencl
