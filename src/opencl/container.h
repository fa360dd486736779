// The one format of the kernel cache's files and of packs. docs/kernels.md describes it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace clove::opencl {

struct Entry {
  std::string kind;
  std::string key;  // within the kind: a digest of all else that the content depends on
  std::string device;
  std::string driver;
  std::string about;  // for people
  std::string content;
};

// The kinds of entry.
inline constexpr const char* kProgram = "program";
inline constexpr const char* kUnbuildable = "unbuildable";  // in the place of a program
inline constexpr const char* kVerdict = "verdict";
inline constexpr const char* kDeaths = "deaths";
inline constexpr const char* kTuning = "tuning";
inline constexpr const char* kCapacity = "capacity";
inline constexpr const char* kRoutes = "routes";

struct Contents {
  std::vector<Entry> entries;  // those that are whole
  std::string damage;          // empty if all are; otherwise it completes "the file ..."
};

std::string write_container(std::span<const Entry> entries);
Contents read_container(std::string_view bytes);

// 32 hexadecimal digits.
std::string digest(std::string_view bytes);

}  // namespace clove::opencl
