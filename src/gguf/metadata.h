#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "gguf/value_type.h"

namespace clove::gguf {

class Cursor;

// The key-value pairs of a file. Strings are views of the mapped file.
//
// T is int64_t (from any integer width), double (from any number), bool or std::string_view.
// A value of another kind is an Error that names the key.
class Metadata {
 public:
  Metadata() = default;

  // Reads and checks `count` pairs. Values are decoded only when asked for.
  Metadata(Cursor& cursor, uint64_t count);

  template <typename T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const;

  // An absent key is an Error.
  template <typename T>
  [[nodiscard]] T get(std::string_view key) const;

  // Empty for an absent key. A lone value reads as a list of one.
  template <typename T>
  [[nodiscard]] std::vector<T> list(std::string_view key) const;

 private:
  struct Value {
    bool is_list = false;
    ValueType type = ValueType::u8;  // of the items, for a list
    uint64_t count = 1;
    Bytes items;
  };

  static Value read_value(Cursor& cursor, ValueType type, int depth);

  std::map<std::string_view, Value> values_;
};

}  // namespace clove::gguf
