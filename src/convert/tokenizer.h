#pragma once

#include <filesystem>

#include "convert/json.h"
#include "gguf/writer.h"

namespace clove::convert {

// Sets the tokenizer.ggml keys from a folder's tokenizer files: exactly `size` tokens, and which are special.
void write_tokenizer(const std::filesystem::path& folder, const Json& config, size_t size, gguf::Writer& writer);

}  // namespace clove::convert
