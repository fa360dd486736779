#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "gguf/metadata.h"
#include "gguf/part.h"
#include "gguf/tensor.h"

namespace clove::gguf {

// A GGUF model, mapped: one file, or all parts of a split one. Every count, size and offset is checked on opening.
class File {
 public:
  // Any part of a split model opens all of it.
  explicit File(const std::filesystem::path& path);

  [[nodiscard]] const Metadata& metadata() const { return parts_.front()->metadata; }

  // Null if there is none. A tensor in a format that Clove does not read is an Error only once it is asked for.
  [[nodiscard]] const Tensor* find_tensor(std::string_view name) const;

  // The names of all tensors, in file order.
  [[nodiscard]] std::vector<std::string_view> tensor_names() const;

  // See MappedFile::release.
  void release(Bytes range) const;

 private:
  std::vector<std::unique_ptr<Part>> parts_;
  std::map<std::string_view, const Tensor*> tensors_;
};

}  // namespace clove::gguf
