#pragma once

#include <filesystem>
#include <string>

namespace clove::text {

// A UTF-8 text file as its author saw it: no byte order mark, and LF for each CRLF. Any other encoding is an Error.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace clove::text
