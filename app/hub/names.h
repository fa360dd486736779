// Names that become parts of URLs and of paths in the cache.
#pragma once

#include <string>
#include <string_view>

namespace clove::hub {

inline constexpr std::string_view kDefaultTag = "default";

struct ModelName {
  // Reads OWNER/NAME[:QUANT]. Anything else is an Error.
  explicit ModelName(std::string_view text);

  std::string repository;  // OWNER/NAME
  std::string tag;         // QUANT in lower case, or kDefaultTag
};

// Whether `path` leads to somewhere below the folder that it is joined to, and can be printed.
bool is_safe_path(std::string_view path);

std::string lower_case(std::string_view text);

}  // namespace clove::hub
