#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace clove::convert {

// A place in a JSON document that someone else wrote. Reading a value of the wrong kind is an Error that names the
// document and the key. An absent key reads as null, and null reads as an empty object or list.
class Json {
 public:
  static constexpr size_t kMaxBytes = size_t{64} << 20;

  Json() = default;
  static Json parse(std::string_view text, std::string document_name);
  static Json read(const std::filesystem::path& path);
  static Json read_if_present(const std::filesystem::path& path);

  // False for null.
  explicit operator bool() const { return value_ != nullptr; }
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_list() const;

  // This value, or `other` in place of null.
  [[nodiscard]] Json or_else(const Json& other) const { return *this ? *this : other; }

  Json operator[](std::string_view key) const;
  [[nodiscard]] std::vector<Json> items() const;
  [[nodiscard]] std::vector<std::pair<std::string_view, Json>> members() const;

  // Views last as long as any Json of the same document.
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] int64_t integer(int64_t least = 0, int64_t most = std::numeric_limits<int64_t>::max()) const;
  [[nodiscard]] double positive_number() const;  // within the range of a float

  [[nodiscard]] std::string_view text_or(std::string_view fallback) const { return *this ? text() : fallback; }
  [[nodiscard]] double positive_number_or(double fallback) const { return *this ? positive_number() : fallback; }
  [[nodiscard]] bool flag_or(bool fallback) const;

  // Fails, saying that this value should be `expected`.
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  struct Document;

  [[nodiscard]] Json child(const nlohmann::json* value, std::string_view key) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_ = nullptr;
  std::string key_;
};

}  // namespace clove::convert
