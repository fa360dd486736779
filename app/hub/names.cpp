#include "hub/names.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/printable.h"

namespace clove::hub {
namespace {

// The hub's own rule for owners and repositories.
bool is_word(std::string_view text) {
  constexpr size_t kMaxLength = 96;
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return !text.empty() && text.size() <= kMaxLength && text[0] != '.' && std::ranges::all_of(text, allowed);
}

}  // namespace

ModelName::ModelName(std::string_view text) {
  const size_t colon = text.find(':');
  repository = text.substr(0, colon);
  tag = lower_case(colon == std::string_view::npos ? kDefaultTag : text.substr(colon + 1));
  const size_t slash = repository.find('/');
  if (slash == std::string::npos || !is_word(repository.substr(0, slash)) || !is_word(repository.substr(slash + 1)) ||
      !is_word(tag)) {
    fail("'{}' does not name a repository: write OWNER/NAME or OWNER/NAME:QUANT", printable(text));
  }
}

bool is_safe_path(std::string_view path) {
  constexpr size_t kMaxLength = 1024;
  const std::string framed = fmt::format("/{}/", path);
  const auto has = [&](std::string_view part) { return framed.contains(part); };
  const auto is_control = [](unsigned char letter) { return std::iscntrl(letter) != 0; };
  const bool names_a_drive = path.size() > 1 && path[1] == ':';
  return path.size() <= kMaxLength && !has("//") && !has("/./") && !has("/../") && !has("\\") && !names_a_drive &&
         std::ranges::none_of(path, is_control);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

}  // namespace clove::hub
