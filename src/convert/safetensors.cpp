// A safetensors file is a 64-bit length, a JSON header of that length, and the tensors' bytes.
#include "convert/safetensors.h"

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "convert/json.h"
#include "gguf/cursor.h"
#include "gguf/failed_download.h"

namespace clove::convert {
namespace {

namespace fs = std::filesystem;

gguf::Format format_of(std::string_view name, std::string_view dtype) {
  if (dtype == "F32") return gguf::Format::f32;
  if (dtype == "F16") return gguf::Format::f16;
  if (dtype == "BF16") return gguf::Format::bf16;
  fail("tensor '{}' is of type {}, not F32, F16 or BF16: convert the unquantized model", printable(name),
       printable(dtype));
}

SourceTensor read_tensor(std::string_view name, const Json& entry, Bytes data, const gguf::Cursor& cursor) {
  SourceTensor tensor{.format = format_of(name, entry["dtype"].text())};
  const std::vector<Json> offsets = entry["data_offsets"].items();
  if (offsets.size() != 2) entry["data_offsets"].reject("a pair");
  const int64_t begin = offsets[0].integer();
  const int64_t end = offsets[1].integer(begin);
  if (end > std::ssize(data)) cursor.cut_short();
  tensor.data = data.subspan(begin, end - begin);

  double size = gguf::info(tensor.format).block_bytes;  // exact for any real file, and it cannot wrap around
  for (const Json& length : entry["shape"].items())
    size *= static_cast<double>(tensor.shape.emplace_back(length.integer()));
  std::ranges::reverse(tensor.shape);
  if (size != static_cast<double>(tensor.data.size())) {
    cursor.corrupt("the shape of tensor '{}' does not match its size", printable(name));
  }
  return tensor;
}

void read_shard(const fs::path& path, SourceTensors& tensors) {
  const auto file = std::make_shared<const MappedFile>(path);
  gguf::refuse_failed_download(as_text(file->bytes()), path.string());
  gguf::Cursor cursor(file->bytes(), path.string());
  const Json header = Json::parse(cursor.read_string(), "the header of " + path.string());
  const Bytes data = file->bytes().subspan(cursor.position());
  uint64_t claimed = 0;
  for (const auto& [name, entry] : header.members()) {
    if (name == "__metadata__") continue;
    SourceTensor tensor = read_tensor(name, entry, data, cursor);
    tensor.file = file;
    claimed += tensor.data.size();
    if (claimed > data.size()) cursor.corrupt("its tensors overlap");
    if (!tensors.emplace(name, std::move(tensor)).second) cursor.corrupt("another file has '{}' too", printable(name));
  }
}

}  // namespace

std::set<std::string> weight_files(const fs::path& folder) {
  if (is_present(folder / kWeightsFile)) return {std::string(kWeightsFile)};
  const Json index = Json::read_if_present(folder / kWeightsIndexFile);
  if (!index) return {std::string(kWeightsFile)};
  std::set<std::string> names;
  for (const auto& [tensor, file] : index["weight_map"].members()) {
    const std::string_view name = file.text();
    if (!name.ends_with(".safetensors") || name.find_first_of("/\\") != std::string_view::npos ||
        printable(name, 255) != name) {
      file.reject("the name of a .safetensors file in the same folder");
    }
    names.emplace(name);
  }
  return names;
}

SourceTensors read_safetensors(const fs::path& folder) {
  SourceTensors tensors;
  for (const std::string& name : weight_files(folder)) read_shard(folder / name, tensors);
  return tensors;
}

}  // namespace clove::convert
