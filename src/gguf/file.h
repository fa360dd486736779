#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/files.h"
#include "gguf/format.h"
#include "gguf/metadata.h"

namespace clove::gguf {

struct Tensor {
  std::string_view name;
  Format format = Format::f32;
  std::array<uint64_t, 4> shape = {1, 1, 1, 1};  // row length first
  Bytes data;
};

// A GGUF model, mapped: one file, or all parts of a split one. Every count, size and offset is checked on opening.
class File {
 public:
  explicit File(const std::filesystem::path& path);

  [[nodiscard]] const Metadata& metadata() const;

  // Null if there is none. A tensor in a format that Clove does not read is an Error only once it is asked for.
  [[nodiscard]] const Tensor* find_tensor(std::string_view name) const;

  // The names of all tensors, in file order.
  [[nodiscard]] std::vector<std::string_view> tensor_names() const;

  // See MappedFile::release.
  void release(Bytes range) const;
};

}  // namespace clove::gguf
