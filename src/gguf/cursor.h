#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/files.h"

namespace clove::gguf {

static_assert(std::endian::native == std::endian::little, "values are copied straight from little-endian files");

// Reads a file's fields in order, and never past its end.
class Cursor {
 public:
  // Errors call the file `name`.
  Cursor(Bytes bytes, std::string name) : bytes_(bytes), name_(std::move(name)) {}

  [[nodiscard]] size_t position() const { return position_; }
  [[nodiscard]] Bytes since(size_t start) const { return bytes_.subspan(start, position_ - start); }

  // Makes sure that `count` items of `item_size` bytes are left.
  void expect(uint64_t count, uint64_t item_size) const {
    if (count > (bytes_.size() - position_) / item_size) cut_short();
  }

  Bytes take(uint64_t count, uint64_t item_size = 1) {
    expect(count, item_size);
    return since(std::exchange(position_, position_ + count * item_size));
  }

  template <typename T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view read_string() { return as_text(take(read<uint64_t>())); }

  [[noreturn]] void cut_short() const {
    fail("{} is cut short or corrupt (it ends after {} bytes): download it again", name_, bytes_.size());
  }

  template <typename... Args>
  [[noreturn]] void corrupt(fmt::format_string<Args...> cause, Args&&... args) const {
    fail("{} is corrupt ({}): download it again", name_, fmt::format(cause, std::forward<Args>(args)...));
  }

 private:
  Bytes bytes_;
  std::string name_;
  size_t position_ = 0;
};

}  // namespace clove::gguf
