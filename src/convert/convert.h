// Turns a model in Hugging Face's layout into one GGUF file.
#pragma once

#include <array>
#include <filesystem>
#include <string_view>

#include "base/callbacks.h"
#include "gguf/format.h"

namespace clove::convert {

struct OutputType {
  std::string_view name;
  gguf::Format format;
  uint32_t file_type;  // for general.file_type
};

inline constexpr std::array<OutputType, 3> kOutputTypes = {{
    {"f16", gguf::Format::f16, 1},
    {"q8_0", gguf::Format::q8_0, 7},
    {"q4_0", gguf::Format::q4_0, 2},
}};
inline constexpr std::string_view kDefaultOutputType = "q8_0";

// Null for a name outside kOutputTypes.
const OutputType* find_output_type(std::string_view name);

// Beside config.json and the weights, these are all the files that a conversion may read.
inline constexpr auto kTokenizerFiles = std::to_array<std::string_view>({
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "generation_config.json",
    "chat_template.jinja",
    "chat_template.json",
});

// Fail as convert_folder() would, but need no weights: the first reads config.json alone.
void check_config(const std::filesystem::path& folder);
void check_tokenizer(const std::filesystem::path& folder);

// `output` appears whole, or not at all. Memory does not grow with the weights. The model takes the folder's name.
void convert_folder(const std::filesystem::path& folder, const OutputType& type, const std::filesystem::path& output,
                    const Progress& progress = ignore_progress);

}  // namespace clove::convert
