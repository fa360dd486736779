#include "convert/chat_template.h"

#include <string>
#include <vector>

#include "base/error.h"
#include "convert/json.h"
#include "text/text_file.h"

namespace clove::convert {

void write_chat_templates(const std::filesystem::path& folder, gguf::Writer& writer) {
  const std::string key = "tokenizer.chat_template";
  const std::filesystem::path jinja = folder / "chat_template.jinja";
  if (is_present(jinja)) return writer.set(key, text::read_text_file(jinja));

  const Json templates = Json::read_if_present(folder / "tokenizer_config.json")["chat_template"].or_else(
      Json::read_if_present(folder / "chat_template.json")["chat_template"]);
  if (templates.is_text()) return writer.set(key, templates.text());

  std::vector<std::string_view> names;
  for (const Json& entry : templates.items()) {
    const std::string_view name = entry["name"].text();
    if (name != "default") names.push_back(name);
    writer.set(name == "default" ? key : fmt::format("{}.{}", key, name), entry["template"].text());
  }
  if (!names.empty()) writer.set("tokenizer.chat_templates", names);
}

}  // namespace clove::convert
