#include "models/model_file.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/printable.h"

namespace clove::models {
namespace {

std::string shape_text(std::span<const uint64_t> shape) {
  while (shape.size() > 1 && shape.back() == 1) shape = shape.first(shape.size() - 1);
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace

ModelFile::ModelFile(const gguf::File& file)
    : file_(file), family_(file.metadata().get<std::string_view>("general.architecture")) {}

std::string ModelFile::full_key(std::string_view key) const { return fmt::format("{}.{}", family_, key); }

template <typename T>
std::optional<T> ModelFile::of_layer(std::string_view key, uint32_t layer, bool required) const {
  const std::vector<T> values = file_.metadata().list<T>(full_key(key));
  if (values.empty() && required) fail("the model lacks the key {}: {}", full_key(key), kDamaged);
  if (values.empty()) return {};
  if (values.size() > 1 && layer >= values.size())
    fail("{} has no entry for layer {}: {}", full_key(key), layer, kDamaged);
  return values[values.size() == 1 ? 0 : layer];
}

bool ModelFile::flag(std::string_view key, uint32_t layer) const {
  return of_layer<bool>(key, layer, true).value_or(false);
}

uint32_t ModelFile::size(std::string_view key, uint32_t layer, std::optional<uint32_t> otherwise) const {
  const int64_t value = of_layer<int64_t>(key, layer, !otherwise).value_or(otherwise.value_or(0));
  if (value < 1 || value > kLargestSize)
    fail("{} is {}, outside 1 to {}: {}", full_key(key), value, kLargestSize, kDamaged);
  return static_cast<uint32_t>(value);
}

double ModelFile::positive(std::string_view key, std::optional<double> otherwise) const {
  const double value = otherwise ? find<double>(key).value_or(*otherwise) : file_.metadata().get<double>(full_key(key));
  if (!std::isnormal(static_cast<float>(value)) || value < 0) {
    fail("{} is {}, not a positive number: {}", full_key(key), value, kDamaged);
  }
  return value;
}

const gguf::Tensor& ModelFile::required(const std::string& tensor) const {
  const gguf::Tensor* found = file_.find_tensor(tensor);
  if (found == nullptr) fail("the model lacks the tensor {}: {}", tensor, kDamaged);
  return *found;
}

uint32_t ModelFile::rows(const std::string& tensor) const {
  const uint64_t count = required(tensor).shape[1];
  if (count < 1 || count > kLargestSize)
    fail("the tensor {} has {} rows, outside 1 to {}: {}", tensor, count, kLargestSize, kDamaged);
  return static_cast<uint32_t>(count);
}

steps::Matrix ModelFile::matrix(const std::string& tensor, uint64_t rows, uint32_t row_length, uint32_t experts) {
  const gguf::Tensor& found = required(tensor);
  const std::array<uint64_t, 4> shape = {row_length, rows, experts, 1};
  if (found.shape != shape || rows > kLargestSize) {
    fail("the tensor {} has the shape {}, and the model's sizes call for {}: {}", tensor, shape_text(found.shape),
         shape_text(shape), kDamaged);
  }
  read_.insert(found.name);
  return {found.format, static_cast<uint32_t>(rows), row_length, found.data, experts, found.data.size() / experts};
}

std::vector<float> ModelFile::vector(const std::string& tensor, uint32_t length, uint32_t count) {
  const steps::Matrix row = matrix(tensor, count, length);
  std::vector<float> values(size_t{length} * count);
  gguf::decode(row.format, row.data, values);
  return values;
}

steps::Linear ModelFile::linear(const std::string& name, uint64_t rows, uint32_t row_length, uint32_t experts) {
  steps::Linear result = {matrix(name + ".weight", rows, row_length, experts)};
  if (has(name + ".bias")) result.bias = vector(name + ".bias", result.weights.rows, experts);
  return result;
}

void ModelFile::skip(const std::string& tensor) {
  if (has(tensor)) read_.insert(required(tensor).name);
}

void ModelFile::require_layers_read(uint32_t layers) const {
  constexpr std::string_view kPrefix = "blk.";
  for (const std::string_view name : file_.tensor_names()) {
    if (!name.starts_with(kPrefix) || read_.contains(name) || name.contains(".nextn.")) continue;
    uint32_t layer = layers;
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
    if (layer < layers) {
      fail("the tensor {} is no part of a {} model as Clove knows it: use another conversion of this model",
           printable(name), family_);
    }
  }
}

}  // namespace clove::models
