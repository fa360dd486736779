#include "gguf/metadata.h"

#include <array>
#include <limits>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "gguf/cursor.h"

namespace clove::gguf {
namespace {

constexpr uint64_t kMaxKeys = 1 << 16;
constexpr int kMaxListDepth = 8;

struct TypeInfo {
  std::string_view description;
  uint64_t least_size;
};

constexpr std::array<TypeInfo, 13> kTypes = {{
    {"an integer", 1},
    {"an integer", 1},
    {"an integer", 2},
    {"an integer", 2},
    {"an integer", 4},
    {"an integer", 4},
    {"a real number", 4},
    {"a boolean", 1},
    {"a string", 8},
    {"a list", 12},
    {"an integer", 8},
    {"an integer", 8},
    {"a real number", 8},
}};

const TypeInfo& type_info(ValueType type) { return kTypes[std::to_underlying(type)]; }

ValueType read_type(Cursor& cursor) {
  const auto id = cursor.read<uint32_t>();
  if (id >= kTypes.size()) cursor.corrupt("a metadata value has the unknown type {}", id);
  return static_cast<ValueType>(id);
}

[[noreturn]] void wrong_kind(std::string_view key, ValueType found, std::string_view wanted) {
  fail("the model's {} is {}, not {}: download or convert the model again", printable(key),
       type_info(found).description, wanted);
}

int64_t read_integer(Cursor& cursor, ValueType type, std::string_view key) {
  switch (type) {
    case ValueType::u8: return cursor.read<uint8_t>();
    case ValueType::i8: return cursor.read<int8_t>();
    case ValueType::u16: return cursor.read<uint16_t>();
    case ValueType::i16: return cursor.read<int16_t>();
    case ValueType::u32: return cursor.read<uint32_t>();
    case ValueType::i32: return cursor.read<int32_t>();
    case ValueType::i64: return cursor.read<int64_t>();
    case ValueType::u64: {
      const auto value = cursor.read<uint64_t>();
      if (value > static_cast<uint64_t>(std::numeric_limits<int64_t>::max())) {
        fail("the model's {} is too large ({}): download or convert the model again", printable(key), value);
      }
      return static_cast<int64_t>(value);
    }
    default: wrong_kind(key, type, "an integer");
  }
}

double read_number(Cursor& cursor, ValueType type, std::string_view key) {
  switch (type) {
    case ValueType::f32: return cursor.read<float>();
    case ValueType::f64: return cursor.read<double>();
    case ValueType::boolean:
    case ValueType::string:
    case ValueType::array: wrong_kind(key, type, "a number");
    default: return static_cast<double>(read_integer(cursor, type, key));
  }
}

template <typename T>
T read_item(Cursor& cursor, ValueType type, std::string_view key) {
  if constexpr (std::is_same_v<T, int64_t>) {
    return read_integer(cursor, type, key);
  } else if constexpr (std::is_same_v<T, double>) {
    return read_number(cursor, type, key);
  } else if constexpr (std::is_same_v<T, bool>) {
    if (type != ValueType::boolean) wrong_kind(key, type, "a boolean");
    return cursor.read<uint8_t>() != 0;
  } else {
    if (type != ValueType::string) wrong_kind(key, type, "a string");
    return cursor.read_string();
  }
}

}  // namespace

Metadata::Metadata(Cursor& cursor, uint64_t count) {
  if (count > kMaxKeys) cursor.corrupt("it claims {} metadata keys, and the limit is {}", count, kMaxKeys);
  for (uint64_t i = 0; i < count; ++i) {
    const std::string_view key = cursor.read_string();
    const Value value = read_value(cursor, read_type(cursor), 0);
    if (!values_.emplace(key, value).second) cursor.corrupt("the key '{}' appears twice", printable(key));
  }
}

Metadata::Value Metadata::read_value(Cursor& cursor, ValueType type, int depth) {
  Value value{.is_list = type == ValueType::array, .type = type};
  if (value.is_list) {
    if (depth == kMaxListDepth) cursor.corrupt("lists are nested more than {} deep", kMaxListDepth);
    value.type = read_type(cursor);
    value.count = cursor.read<uint64_t>();
  }
  const size_t start = cursor.position();
  cursor.expect(value.count, type_info(value.type).least_size);
  if (value.type == ValueType::string) {
    for (uint64_t i = 0; i < value.count; ++i) cursor.read_string();
  } else if (value.type == ValueType::array) {
    for (uint64_t i = 0; i < value.count; ++i) read_value(cursor, ValueType::array, depth + 1);
  } else {
    cursor.take(value.count, type_info(value.type).least_size);
  }
  value.items = cursor.since(start);
  return value;
}

template <typename T>
std::optional<T> Metadata::find(std::string_view key) const {
  const auto entry = values_.find(key);
  if (entry == values_.end()) return std::nullopt;
  const Value& value = entry->second;
  Cursor cursor(value.items, {});
  return read_item<T>(cursor, value.is_list ? ValueType::array : value.type, key);
}

template <typename T>
T Metadata::get(std::string_view key) const {
  if (const std::optional<T> value = find<T>(key)) return *value;
  fail("the model lacks the key {}: download or convert the model again", printable(key));
}

template <typename T>
std::vector<T> Metadata::list(std::string_view key) const {
  const auto entry = values_.find(key);
  if (entry == values_.end()) return {};
  const Value& value = entry->second;
  Cursor cursor(value.items, {});
  std::vector<T> items;
  // NOLINTNEXTLINE(performance-inefficient-vector-operation): a list of another type must not claim memory
  for (uint64_t i = 0; i < value.count; ++i) items.push_back(read_item<T>(cursor, value.type, key));
  return items;
}

template std::optional<int64_t> Metadata::find(std::string_view) const;
template std::optional<double> Metadata::find(std::string_view) const;
template std::optional<bool> Metadata::find(std::string_view) const;
template std::optional<std::string_view> Metadata::find(std::string_view) const;
template int64_t Metadata::get(std::string_view) const;
template double Metadata::get(std::string_view) const;
template bool Metadata::get(std::string_view) const;
template std::string_view Metadata::get(std::string_view) const;
template std::vector<int64_t> Metadata::list(std::string_view) const;
template std::vector<double> Metadata::list(std::string_view) const;
template std::vector<bool> Metadata::list(std::string_view) const;
template std::vector<std::string_view> Metadata::list(std::string_view) const;

}  // namespace clove::gguf
