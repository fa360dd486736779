#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace clove {

// Text from a file or a server, made fit for a one-line message: short, and all bytes but printable ASCII escaped.
inline std::string printable(std::string_view text, size_t limit = 96) {
  std::string result;
  for (const char letter : text.substr(0, limit)) {
    if (letter >= ' ' && letter <= '~') {
      result += letter;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    }
  }
  return text.size() > limit ? result + "..." : result;
}

}  // namespace clove
