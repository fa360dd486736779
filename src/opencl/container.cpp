#include "opencl/container.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <array>
#include <cstring>
#include <optional>

namespace clove::opencl {
namespace {

constexpr std::string_view kMagic = "CLOVEPK";
constexpr char kVersion = 1;
constexpr std::array kFields = {&Entry::kind,   &Entry::key,   &Entry::device,
                                &Entry::driver, &Entry::about, &Entry::content};

void put_number(std::string& bytes, uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_sized(std::string& bytes, std::string_view part) {
  put_number(bytes, part.size());
  bytes += part;
}

// These take from the front of `bytes`, unless it is too short.
std::optional<uint64_t> take_number(std::string_view& bytes) {
  uint64_t number = 0;
  if (bytes.size() < sizeof number) return {};
  std::memcpy(&number, bytes.data(), sizeof number);
  bytes.remove_prefix(sizeof number);
  return number;
}

std::optional<std::string_view> take_sized(std::string_view& bytes) {
  const std::optional<uint64_t> size = take_number(bytes);
  if (!size || *size > bytes.size()) return {};
  const std::string_view part = bytes.substr(0, *size);
  bytes.remove_prefix(*size);
  return part;
}

}  // namespace

std::string write_container(std::span<const Entry> entries) {
  std::string bytes = std::string(kMagic) + kVersion;
  put_number(bytes, entries.size());
  for (const Entry& entry : entries) {
    std::string body;
    for (const auto field : kFields) put_sized(body, entry.*field);
    put_number(bytes, XXH3_64bits(body.data(), body.size()));
    put_sized(bytes, body);
  }
  return bytes;
}

Contents read_container(std::string_view bytes) {
  constexpr const char* kCutShort = "is cut short";
  if (bytes.size() <= kMagic.size() && kMagic.starts_with(bytes)) return {.damage = kCutShort};
  if (!bytes.starts_with(kMagic)) return {.damage = "is not one of Clove's"};
  if (const auto version = static_cast<uint8_t>(bytes[kMagic.size()]); version != kVersion)
    return {.damage = fmt::format("has format version {}, which this Clove does not read", version)};
  bytes.remove_prefix(kMagic.size() + 1);

  Contents contents;
  for (uint64_t left = take_number(bytes).value_or(1); left > 0; --left) {
    const std::optional<uint64_t> checksum = take_number(bytes);
    std::optional<std::string_view> body = take_sized(bytes);
    if (!body) return {std::move(contents.entries), kCutShort};
    if (checksum != XXH3_64bits(body->data(), body->size())) {
      contents.damage = "is damaged";
      continue;
    }
    Entry& entry = contents.entries.emplace_back();
    for (const auto field : kFields) entry.*field = take_sized(*body).value_or("");
  }
  if (!bytes.empty()) contents.damage = "is damaged";
  return contents;
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace clove::opencl
