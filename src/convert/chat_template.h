#pragma once

#include <filesystem>

#include "gguf/writer.h"

namespace clove::convert {

// Sets the tokenizer.chat_template keys from a folder's templates, if it has any.
void write_chat_templates(const std::filesystem::path& folder, gguf::Writer& writer);

}  // namespace clove::convert
