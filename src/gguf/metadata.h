#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace clove::gguf {

// The key-value pairs of a file. Strings are views of the mapped file.
//
// T is int64_t (from any integer width), double (from any number), bool or std::string_view.
// A value of another kind is an Error that names the key.
class Metadata {
 public:
  template <typename T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const;

  // An absent key is an Error.
  template <typename T>
  [[nodiscard]] T get(std::string_view key) const;

  // Empty for an absent key. A lone value reads as a list of one.
  template <typename T>
  [[nodiscard]] std::vector<T> list(std::string_view key) const;
};

}  // namespace clove::gguf
