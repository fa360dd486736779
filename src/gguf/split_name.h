#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace clove::gguf {

// The name of one part of a split model: STEM-00002-of-00005.gguf.
struct SplitName {
  std::string stem;
  int64_t number = 1;  // from 1
  int64_t count = 1;

  // Nothing for a name of another form.
  static std::optional<SplitName> parse(std::string_view name);

  // The name of part `part_number` of the same model.
  [[nodiscard]] std::string sibling(int64_t part_number) const;
};

}  // namespace clove::gguf
