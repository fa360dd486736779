#include "gguf/file.h"

#include <array>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "gguf/split_name.h"

namespace clove::gguf {
namespace {

namespace fs = std::filesystem;
using Parts = std::vector<std::unique_ptr<Part>>;

constexpr auto kOtherFormats = std::to_array<std::pair<uint32_t, std::string_view>>({
    {9, "q8_1"},      {15, "q8_k"},     {16, "iq2_xxs"},  {17, "iq2_xs"}, {18, "iq3_xxs"}, {19, "iq1_s"}, {21, "iq3_s"},
    {22, "iq2_s"},    {24, "i8"},       {25, "i16"},      {26, "i32"},    {27, "i64"},     {28, "f64"},   {29, "iq1_m"},
    {31, "q4_0_4_4"}, {32, "q4_0_4_8"}, {33, "q4_0_8_8"}, {34, "tq1_0"},  {35, "tq2_0"},   {40, "nvfp4"}, {41, "q1_0"},
});

std::string other_format_name(uint32_t type_id) {
  for (const auto& [id, name] : kOtherFormats) {
    if (id == type_id) return std::string(name);
  }
  return fmt::format("number {}", type_id);
}

// Opens the parts of the split model that `path` belongs to, in order.
Parts open_split(const fs::path& path, const Metadata& given) {
  const auto count = given.get<int64_t>("split.count");
  const std::optional<SplitName> name = SplitName::parse(path.filename().string());
  if (!name || name->count != count) {
    fail("{} is one of {} parts, but is not named like NAME-00001-of-{:05}.gguf: restore the parts' names",
         path.string(), count, count);
  }
  const auto tensor_count = given.get<int64_t>("split.tensors.count");
  Parts parts;
  int64_t tensors_found = 0;
  for (int64_t number = 1; number <= count; ++number) {
    const fs::path part_path = path.parent_path() / name->sibling(number);
    if (!is_present(part_path)) {
      fail("{}, part {} of {}, is missing: download all parts into one folder", part_path.string(), number, count);
    }
    const Part& part = *parts.emplace_back(std::make_unique<Part>(part_path));
    if (part.metadata.find<int64_t>("split.no") != number - 1 || part.metadata.find<int64_t>("split.count") != count ||
        part.metadata.find<int64_t>("split.tensors.count") != tensor_count) {
      fail("{} is not part {} of this model: download it again", part_path.string(), number);
    }
    tensors_found += std::ssize(part.tensors);
  }
  if (tensors_found != tensor_count) {
    fail("the parts of {} hold {} tensors, not {}: download them again", path.string(), tensors_found, tensor_count);
  }
  return parts;
}

}  // namespace

File::File(const fs::path& path) {
  parts_.push_back(std::make_unique<Part>(path));
  if (metadata().find<int64_t>("split.count").value_or(1) > 1) parts_ = open_split(path, metadata());
  for (const auto& part : parts_) {
    for (const Tensor& tensor : part->tensors) {
      if (!tensors_.emplace(tensor.name, &tensor).second) {
        fail("{} is corrupt (tensor '{}' appears twice): download it again", path.string(), printable(tensor.name));
      }
    }
  }
}

const Tensor* File::find_tensor(std::string_view name) const {
  const auto entry = tensors_.find(name);
  if (entry == tensors_.end()) return nullptr;
  const auto type_id = std::to_underlying(entry->second->format);
  if (find_format(type_id) == nullptr) {
    fail("tensor '{}' is in format {}, which Clove does not read: use another quantization, such as Q4_K_M or Q8_0",
         printable(name), other_format_name(type_id));
  }
  return entry->second;
}

std::vector<std::string_view> File::tensor_names() const {
  std::vector<std::string_view> names;
  for (const auto& part : parts_) {
    for (const Tensor& tensor : part->tensors) names.push_back(tensor.name);
  }
  return names;
}

void File::release(Bytes range) const {
  for (const auto& part : parts_) part->file.release(range);
}

}  // namespace clove::gguf
