#include "gguf/split_name.h"

#include <fmt/core.h>

#include <charconv>

namespace clove::gguf {

std::optional<SplitName> SplitName::parse(std::string_view name) {
  constexpr size_t kSuffixSize = std::string_view("-00001-of-00001.gguf").size();
  if (name.size() < kSuffixSize) return std::nullopt;
  SplitName split{.stem = std::string(name.substr(0, name.size() - kSuffixSize))};
  const char* suffix = name.data() + split.stem.size();
  std::from_chars(suffix + 1, suffix + 6, split.number);
  std::from_chars(suffix + 10, suffix + 15, split.count);
  if (split.number < 1 || split.number > split.count || split.sibling(split.number) != name) return std::nullopt;
  return split;
}

std::string SplitName::sibling(int64_t part_number) const {
  return fmt::format("{}-{:05}-of-{:05}.gguf", stem, part_number, count);
}

}  // namespace clove::gguf
