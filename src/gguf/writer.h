#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/callbacks.h"
#include "base/files.h"
#include "gguf/tensor.h"
#include "gguf/value_type.h"

namespace clove::gguf {

// Writes a GGUF version 3 file. Describe everything, then call write().
//
// A value is stored in the width of its C++ type. llama.cpp wants uint32_t for counts and ids, float for real
// numbers, and int32_t for token types. Setting a key again replaces its value.
class Writer {
 public:
  // Hands a tensor's bytes to the sink, in pieces of any size.
  using Sink = std::function<void(Bytes)>;
  using Source = std::function<void(const Sink&)>;

  // `alignment` is a power of two.
  explicit Writer(uint32_t alignment = kDefaultAlignment);

  // T is an integer, float, double, bool or any kind of string.
  template <typename T>
  void set(const std::string& key, const T& value) {
    append(start_value(key, type_of<T>()), value);
  }

  template <typename T>
  void set(const std::string& key, const std::vector<T>& items) {
    std::string& out = start_value(key, ValueType::array);
    append(out, type_of<T>());
    append(out, uint64_t{items.size()});
    for (const T& item : items) append(out, item);
  }

  // `shape` has the row length first. `source` is called during write(), so only one piece need be in memory.
  void add_tensor(std::string name, Format format, std::vector<uint64_t> shape, Source source);
  void add_tensor(std::string name, Format format, std::vector<uint64_t> shape, std::vector<uint8_t> data);

  // The file appears whole, or not at all. `progress` counts the tensors' bytes.
  void write(const std::filesystem::path& path, const Progress& progress = ignore_progress) const;

 private:
  struct Entry {
    std::string name;
    Format format;
    std::vector<uint64_t> shape;
    uint64_t size;
    Source source;
  };

  template <typename T>
  static constexpr ValueType type_of() {
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      return ValueType::string;
    } else if constexpr (std::is_same_v<T, bool>) {
      return ValueType::boolean;
    } else if constexpr (std::is_floating_point_v<T>) {
      return sizeof(T) == 4 ? ValueType::f32 : ValueType::f64;
    } else {
      static_assert(std::is_integral_v<T>);
      constexpr std::array kSigned = {ValueType::i8, ValueType::i16, ValueType::i32, ValueType::i64};
      constexpr std::array kUnsigned = {ValueType::u8, ValueType::u16, ValueType::u32, ValueType::u64};
      return (std::is_signed_v<T> ? kSigned : kUnsigned)[std::countr_zero(sizeof(T))];
    }
  }

  template <typename T>
  static void append(std::string& out, const T& value) {
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      append(out, uint64_t{std::string_view(value).size()});
      out += value;
    } else {
      out.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  std::string& start_value(const std::string& key, ValueType type);
  [[nodiscard]] std::string header() const;

  uint32_t alignment_;
  std::map<std::string, std::string> values_;  // encoded, from the type on
  std::vector<Entry> tensors_;
};

}  // namespace clove::gguf
