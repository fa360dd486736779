#include "text/text_file.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "base/files.h"
#include "text/utf8.h"

namespace clove::text {
namespace {

using namespace std::string_view_literals;

void check_encoding(const std::filesystem::path& path, std::string_view text) {
  if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv)) {
    fail("{} is UTF-32 text: save it as UTF-8", path.string());
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{} is UTF-16 text: save it as UTF-8", path.string());
  }
  // UTF-16 without a byte order mark can be valid UTF-8, but its zero bytes give it away.
  const size_t bad = std::min(valid_prefix(text).size(), text.find('\0'));
  if (bad == text.size()) return;
  const auto line = std::ranges::count(text.substr(0, bad), '\n') + 1;
  if (text[bad] == '\0') {
    fail("{} has a zero byte in line {} (offset {}), so it is UTF-16 or not text: save it as UTF-8", path.string(),
         line, bad);
  }
  fail("{} is not UTF-8 (byte 0x{:02X} in line {}, offset {}): save it as UTF-8", path.string(),
       static_cast<uint8_t>(text[bad]), line, bad);
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  const std::string bytes = read_file(path);
  check_encoding(path, bytes);
  std::string text;
  text.reserve(bytes.size());
  for (size_t at = bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; at < bytes.size(); ++at) {
    if (bytes[at] != '\r' || bytes[at + 1] != '\n') text += bytes[at];
  }
  return text;
}

}  // namespace clove::text
