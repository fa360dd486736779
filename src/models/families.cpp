#include "models/families.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "models/llama.h"

namespace clove::models {
namespace {

struct Family {
  std::string_view name;
  steps::Model (*build)(ModelFile&);
};

constexpr std::array<Family, 3> kFamilies = {{
    {"llama", [](ModelFile& file) { return build_llama(file, {}); }},
    {"qwen2", [](ModelFile& file) { return build_llama(file, {.rope_pairs_across_halves = true}); }},
    {"qwen3",
     [](ModelFile& file) { return build_llama(file, {.rope_pairs_across_halves = true, .head_norms = true}); }},
}};

}  // namespace

steps::Model build_model(const gguf::File& file) {
  if (file.tensor_names().empty()) fail("the file has no tensors, only metadata: use a file that holds a whole model");
  ModelFile source(file);
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    known.push_back(family.name);
    if (family.name != source.family()) continue;
    steps::Model model = family.build(source);
    model.trained_context = source.size("context_length");
    model.release = [&file](Bytes range) { file.release(range); };
    return model;
  }
  fail("the model family '{}' is not supported: use a model of one of these: {}", printable(source.family()),
       fmt::join(known, ", "));
}

}  // namespace clove::models
