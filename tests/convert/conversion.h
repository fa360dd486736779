#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "convert/convert.h"
#include "gguf/file.h"
#include "support/helpers.h"
#include "support/source_model.h"

namespace clove::convert {

// A test changes `model_`, converts it, and looks at the result.
class Conversion : public testing::Test {
 protected:
  void convert(std::string_view type = "f16", const std::string& left_out = {}) {
    const test::TempFolder source;
    for (const auto& [name, content] : model_.files()) {
      if (name != left_out) source.write(name, content);
    }
    convert_folder(source.path(), *find_output_type(type), output_ / "out.gguf");
    file_ = std::make_unique<gguf::File>(output_ / "out.gguf");
  }

  // The error for a model changed by `change`, which is then undone.
  template <typename Change>
  std::string refusal(Change change) {
    const test::SourceModel before = model_;
    change();
    std::filesystem::remove(output_ / "out.gguf");
    std::string message = test::error_of([&] { convert(); });
    EXPECT_TRUE(std::filesystem::is_empty(output_.path()));
    model_ = before;
    return message;
  }

  std::string refusal(test::Members& members, const std::string& key, const std::string& value) {
    return refusal([&] { members[key] = value; });
  }

  template <typename T>
  [[nodiscard]] std::optional<T> value(std::string_view key) const {
    return file_->metadata().find<T>(key);
  }

  test::SourceModel model_;
  test::TempFolder output_;
  std::unique_ptr<gguf::File> file_;
};

}  // namespace clove::convert
