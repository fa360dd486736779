// A GGUF file as a family reads it: sizes and tensors, each checked against what the model needs.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/file.h"
#include "steps/steps.h"

namespace clove::models {

// How each message about a file that contradicts itself ends.
inline constexpr std::string_view kDamaged = "the file is damaged or was converted wrongly; download it again";

inline constexpr uint32_t kLargestSize = 1 << 24;  // of any count or side

class ModelFile {
 public:
  explicit ModelFile(const gguf::File& file);

  [[nodiscard]] std::string_view family() const { return family_; }

  // Keys are given without the family's prefix.
  template <typename T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const {
    return file_.metadata().find<T>(full_key(key));
  }

  // A positive integer that the file gives once or for each layer. Without `otherwise`, it must be there.
  [[nodiscard]] uint32_t size(std::string_view key, uint32_t layer = 0, std::optional<uint32_t> otherwise = {}) const;

  // Whether the key, which must be there, is true for this layer.
  [[nodiscard]] bool flag(std::string_view key, uint32_t layer) const;

  // An integer from zero up, which is zero if the file lacks it.
  [[nodiscard]] uint32_t count(std::string_view key) const {
    return find<int64_t>(key).value_or(0) == 0 ? 0 : size(key);
  }

  // A finite number above zero.
  [[nodiscard]] double positive(std::string_view key, std::optional<double> otherwise = {}) const;

  [[nodiscard]] bool has(const std::string& tensor) const { return file_.find_tensor(tensor) != nullptr; }
  [[nodiscard]] uint32_t rows(const std::string& tensor) const;
  steps::Matrix matrix(const std::string& tensor, uint64_t rows, uint32_t row_length, uint32_t experts = 1);
  std::vector<float> vector(const std::string& tensor, uint32_t length, uint32_t count = 1);

  // NAME.weight, and NAME.bias if there is one.
  steps::Linear linear(const std::string& name, uint64_t rows, uint32_t row_length, uint32_t experts = 1);

  // For a tensor that some files have and the model does not use.
  void skip(const std::string& tensor);

  // An Error if one of the layers has a tensor that was not read: leaving it out would change the answers.
  void require_layers_read(uint32_t layers) const;

 private:
  [[nodiscard]] std::string full_key(std::string_view key) const;
  template <typename T>
  [[nodiscard]] std::optional<T> of_layer(std::string_view key, uint32_t layer, bool required) const;
  [[nodiscard]] const gguf::Tensor& required(const std::string& tensor) const;

  const gguf::File& file_;
  std::string_view family_;
  std::set<std::string_view> read_;
};

}  // namespace clove::models
