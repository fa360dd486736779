#pragma once

#include <filesystem>
#include <vector>

#include "base/files.h"
#include "gguf/metadata.h"
#include "gguf/tensor.h"

namespace clove::gguf {

// One .gguf file, mapped and checked: a whole model, or a part of a split one.
struct Part {
  explicit Part(const std::filesystem::path& path);

  MappedFile file;
  Metadata metadata;
  std::vector<Tensor> tensors;  // one in a format outside kFormats keeps its type id, and has no data
};

}  // namespace clove::gguf
