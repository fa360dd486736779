#include "convert/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/printable.h"

namespace clove::convert {
namespace {

// Three times what the largest tokenizers hold. A parsed value takes far more memory than its text.
constexpr std::ptrdiff_t kMaxValues = 6'000'000;

bool starts_value(char letter) { return letter == ',' || letter == '[' || letter == '{'; }

}  // namespace

struct Json::Document {
  std::string name;
  nlohmann::json root;
};

Json Json::parse(std::string_view text, std::string document_name) {
  if (text.size() > kMaxBytes || std::ranges::count_if(text, starts_value) > kMaxValues) {
    fail("{} has more than {} MiB or {} values: check that it is the right file", document_name, kMaxBytes >> 20,
         kMaxValues);
  }
  Json json;
  try {
    json.document_ = std::make_shared<Document>(Document{document_name, nlohmann::json::parse(text)});
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    fail("{} is not valid JSON ({}): correct it, or download it again", document_name,
         printable(cause.substr(cause.find("] ") + 2), 160));
  }
  return json.child(&json.document_->root, {});
}

Json Json::read(const std::filesystem::path& path) { return parse(as_text(MappedFile(path).bytes()), path.string()); }

Json Json::read_if_present(const std::filesystem::path& path) { return is_present(path) ? read(path) : Json(); }

Json Json::child(const nlohmann::json* value, std::string_view key) const {
  Json json;
  json.document_ = document_;
  json.value_ = value == nullptr || value->is_null() ? nullptr : value;
  json.key_ = key;
  return json;
}

bool Json::is_text() const { return *this && value_->is_string(); }

bool Json::is_list() const { return *this && value_->is_array(); }

Json Json::operator[](std::string_view key) const {
  if (!*this) return child(nullptr, key);
  if (!value_->is_object()) reject("an object");
  const auto member = value_->find(key);
  return child(member == value_->end() ? nullptr : &*member, key);
}

std::vector<Json> Json::items() const {
  if (!*this) return {};
  if (!is_list()) reject("a list");
  std::vector<Json> items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_) items.push_back(child(&item, key_));
  return items;
}

std::vector<std::pair<std::string_view, Json>> Json::members() const {
  if (!*this) return {};
  if (!value_->is_object()) reject("an object");
  std::vector<std::pair<std::string_view, Json>> members;
  members.reserve(value_->size());
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
    members.emplace_back(key, child(&value, key));
  }
  return members;
}

std::string_view Json::text() const {
  if (!is_text()) reject("a string");
  return value_->get_ref<const std::string&>();
}

int64_t Json::integer(int64_t least, int64_t most) const {
  if (*this && value_->is_number_integer()) {
    const auto number = value_->get<int64_t>();
    const bool wrapped = number < 0 && value_->is_number_unsigned();
    if (!wrapped && number >= least && number <= most) return number;
  }
  reject(fmt::format("an integer from {} to {}", least, most));
}

double Json::positive_number() const {
  const double number = *this && value_->is_number() ? value_->get<double>() : 0;
  if (number < std::numeric_limits<float>::min() || number > std::numeric_limits<float>::max()) {
    reject("a positive number");
  }
  return number;
}

bool Json::flag_or(bool fallback) const {
  if (!*this) return fallback;
  if (!value_->is_boolean()) reject("true or false");
  return value_->get<bool>();
}

void Json::reject(std::string_view expected) const {
  fail("in {}, {} {} {}: correct it, or download it again", document_ ? document_->name : "a missing file",
       key_.empty() ? "the whole" : fmt::format("'{}'", printable(key_)),
       *this ? "should be" : "is missing, and should be", expected);
}

}  // namespace clove::convert
