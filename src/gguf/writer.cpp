#include "gguf/writer.h"

#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/printable.h"

namespace clove::gguf {

Writer::Writer(uint32_t alignment) : alignment_(alignment) {
  if (alignment != kDefaultAlignment) set("general.alignment", alignment);
}

std::string& Writer::start_value(const std::string& key, ValueType type) {
  std::string& out = values_[key];
  out.clear();
  append(out, type);
  return out;
}

void Writer::add_tensor(std::string name, Format format, std::vector<uint64_t> shape, Source source) {
  if (shape.empty() || shape.size() > Tensor().shape.size() || shape[0] % info(format).block_values != 0) {
    fail("tensor '{}' has a shape that {} cannot hold: use another format", printable(name), info(format).name);
  }
  const uint64_t size = byte_size(format, std::reduce(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()));
  tensors_.push_back({std::move(name), format, std::move(shape), size, std::move(source)});
}

void Writer::add_tensor(std::string name, Format format, std::vector<uint64_t> shape, std::vector<uint8_t> data) {
  add_tensor(std::move(name), format, std::move(shape), [held = std::move(data)](const Sink& sink) { sink(held); });
}

std::string Writer::header() const {
  std::string out = "GGUF";
  append(out, uint32_t{3});
  append(out, uint64_t{tensors_.size()});
  append(out, uint64_t{values_.size()});
  for (const auto& [key, value] : values_) {
    append(out, key);
    out += value;
  }
  uint64_t offset = 0;
  for (const Entry& tensor : tensors_) {
    append(out, tensor.name);
    append(out, static_cast<uint32_t>(tensor.shape.size()));
    for (const uint64_t length : tensor.shape) append(out, length);
    append(out, tensor.format);
    append(out, offset);
    offset += aligned(tensor.size, alignment_);
  }
  out.resize(aligned(out.size(), alignment_));
  return out;
}

void Writer::write(const std::filesystem::path& path, const Progress& progress) const {
  AtomicFile file(path);
  const std::string head = header();
  file.write(head.data(), head.size());

  uint64_t total = 0;
  for (const Entry& tensor : tensors_) total += tensor.size;
  uint64_t done = 0;
  const std::string padding(alignment_, '\0');
  for (const Entry& tensor : tensors_) {
    const uint64_t start = done;
    tensor.source([&](Bytes piece) {
      file.write(piece.data(), piece.size());
      progress(done += piece.size(), total);
    });
    if (done - start != tensor.size) {
      fail("tensor '{}' was given {} bytes, and its shape needs {}: correct one of them", printable(tensor.name),
           done - start, tensor.size);
    }
    file.write(padding.data(), aligned(tensor.size, alignment_) - tensor.size);
  }
  file.commit();
}

}  // namespace clove::gguf
