#include "convert/convert.h"

#include <algorithm>

#include "base/error.h"
#include "convert/chat_template.h"
#include "convert/config.h"
#include "convert/tokenizer.h"
#include "convert/weights.h"

namespace clove::convert {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kQuantizationVersion = 2;

Json read_config(const fs::path& folder) {
  if (!is_present(folder / "config.json")) {
    fail("there is no config.json in {}: name the folder that holds it and the .safetensors files", folder.string());
  }
  return Json::read(folder / "config.json");
}

// Sets all metadata that the folder's small files give.
Config describe(const fs::path& folder, gguf::Writer& writer) {
  const Json json = read_config(folder);
  Config config(json);
  config.write(writer);
  write_tokenizer(folder, json, config.vocabulary, writer);
  write_chat_templates(folder, writer);
  return config;
}

}  // namespace

const OutputType* find_output_type(std::string_view name) {
  const auto* type = std::ranges::find(kOutputTypes, name, &OutputType::name);
  return type == kOutputTypes.end() ? nullptr : type;
}

void check_config(const fs::path& folder) { static_cast<void>(Config(read_config(folder))); }

void check_tokenizer(const fs::path& folder) {
  gguf::Writer unused;
  describe(folder, unused);
}

void convert_folder(const fs::path& folder, const OutputType& type, const fs::path& output, const Progress& progress) {
  if (const fs::path kind = output.extension(); kind == ".safetensors" || kind == ".json" || kind == ".model") {
    fail("{} is named like one of a model's own files: give the output a .gguf name", output.string());
  }
  gguf::Writer writer;
  const Config config = describe(folder, writer);
  writer.set("general.name", fs::canonical(folder).filename().string());
  writer.set("general.file_type", type.file_type);
  writer.set("general.quantization_version", kQuantizationVersion);
  write_weights(config, read_safetensors(folder), type.format, writer);
  writer.write(output, progress);
}

}  // namespace clove::convert
