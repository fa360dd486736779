#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "gguf/format.h"

namespace clove::convert {

struct SourceTensor {
  gguf::Format format;          // f32, f16 or bf16
  std::vector<uint64_t> shape;  // row length first, as in GGUF
  Bytes data;
  std::shared_ptr<const MappedFile> file;
};

using SourceTensors = std::map<std::string, SourceTensor>;

inline constexpr std::string_view kWeightsFile = "model.safetensors";
inline constexpr std::string_view kWeightsIndexFile = "model.safetensors.index.json";

// The files that a folder's index names, or else the one usual file. They are plain names within the folder.
std::set<std::string> weight_files(const std::filesystem::path& folder);

// Maps those files, and checks each tensor's shape against its bytes.
SourceTensors read_safetensors(const std::filesystem::path& folder);

}  // namespace clove::convert
