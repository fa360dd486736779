#include "gguf/part.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/printable.h"
#include "gguf/cursor.h"
#include "gguf/failed_download.h"

namespace clove::gguf {
namespace {

constexpr uint64_t kMaxTensors = 1 << 18;
constexpr int64_t kMaxAlignment = int64_t{1} << 31;

// So that no count of values or bytes overflows.
constexpr uint64_t kMaxValues = uint64_t{1} << 56;

void check_magic(std::string_view content, const std::string& name) {
  refuse_failed_download(content, name);
  if (std::string_view("GGUF").starts_with(content.substr(0, 4))) return;  // the cursor reports a shorter file
  if (content.size() > 8 && content.substr(8).starts_with("{\"")) {
    fail("{} looks like safetensors, not GGUF: run `clove convert` on its folder", name);
  }
  fail("{} is not a GGUF file (it starts with '{}'): name a .gguf model", name, printable(content.substr(0, 4)));
}

void check_version(uint32_t version, const std::string& name) {
  if (version == 2 || version == 3) return;
  if (version != 0 && (version & 0xFFFFFFU) == 0) fail("{} is a big-endian GGUF file: use a little-endian one", name);
  fail("{} is GGUF version {}, and Clove reads 2 and 3: download or convert the model again", name, version);
}

// A tensor's bytes, counted from the start of the data section.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;
  size_t tensor = 0;
};

// Reads a tensor's name, shape and format, and returns its size: 0 if the format is unknown.
uint64_t read_description(Cursor& cursor, Tensor& tensor) {
  tensor.name = cursor.read_string();
  const auto rank = cursor.read<uint32_t>();
  if (rank > tensor.shape.size()) cursor.corrupt("tensor '{}' has {} dimensions", printable(tensor.name), rank);
  uint64_t values = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const uint64_t length = tensor.shape[axis] = cursor.read<uint64_t>();
    if (length > kMaxValues / std::max<uint64_t>(values, 1)) {
      cursor.corrupt("tensor '{}' has an impossible size", printable(tensor.name));
    }
    values *= length;
  }
  const auto type_id = cursor.read<uint32_t>();
  tensor.format = static_cast<Format>(type_id);
  const FormatInfo* format = find_format(type_id);
  if (format == nullptr) return 0;
  if (tensor.shape[0] % format->block_values != 0) {
    cursor.corrupt("tensor '{}' has rows of {} values, which do not fill {} blocks", printable(tensor.name),
                   tensor.shape[0], format->name);
  }
  return byte_size(tensor.format, values);
}

uint64_t read_alignment(const Metadata& metadata, const Cursor& cursor) {
  const int64_t alignment = metadata.find<int64_t>("general.alignment").value_or(kDefaultAlignment);
  if (alignment > kMaxAlignment || alignment <= 0 || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
    cursor.corrupt("its alignment is {}", alignment);
  }
  return alignment;
}

// Tensors that shared bytes would let a small file claim any amount of memory, so that is refused.
void attach_data(std::vector<Tensor>& tensors, std::vector<Extent> extents, Bytes data, const Cursor& cursor) {
  std::ranges::sort(extents, {}, &Extent::offset);
  uint64_t end = 0;
  for (const Extent& extent : extents) {
    Tensor& tensor = tensors[extent.tensor];
    if (extent.offset > data.size() || extent.size > data.size() - extent.offset) cursor.cut_short();
    if (extent.size == 0) continue;
    if (extent.offset < end) cursor.corrupt("tensor '{}' overlaps another", printable(tensor.name));
    tensor.data = data.subspan(extent.offset, extent.size);
    end = extent.offset + extent.size;
  }
}

}  // namespace

Part::Part(const std::filesystem::path& path) : file(path) {
  const Bytes bytes = file.bytes();
  Cursor cursor(bytes, path.string());
  check_magic(as_text(bytes), path.string());
  cursor.take(4);
  check_version(cursor.read<uint32_t>(), path.string());
  const auto tensor_count = cursor.read<uint64_t>();
  if (tensor_count > kMaxTensors)
    cursor.corrupt("it claims {} tensors, and the limit is {}", tensor_count, kMaxTensors);
  metadata = Metadata(cursor, cursor.read<uint64_t>());
  const uint64_t alignment = read_alignment(metadata, cursor);

  std::vector<Extent> extents;
  for (size_t i = 0; i < tensor_count; ++i) {
    Tensor& tensor = tensors.emplace_back();
    const uint64_t size = read_description(cursor, tensor);
    const auto offset = cursor.read<uint64_t>();
    if (offset % alignment != 0) cursor.corrupt("tensor '{}' is not aligned", printable(tensor.name));
    extents.push_back({offset, size, i});
  }

  // A file without tensors may end before the padding.
  const uint64_t data_start = std::min<uint64_t>(aligned(cursor.position(), alignment), bytes.size());
  attach_data(tensors, std::move(extents), bytes.subspan(data_start), cursor);
}

}  // namespace clove::gguf
