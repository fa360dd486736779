#include "models/families.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "models/gemma4.h"
#include "models/llama.h"

namespace clove::models {
namespace {

struct Family {
  std::string_view name;
  steps::Model (*build)(ModelFile&);
};

template <LlamaVariant kVariant>
steps::Model llama_with(ModelFile& file) {
  return build_llama(file, kVariant);
}

constexpr LlamaVariant kGptOss = {.rope_pairs_across_halves = true,
                                  .combine = steps::Combine::clamped_swiglu,
                                  .sinks = true,
                                  .window_period = 2,
                                  .norm_is_named_post_attention = true};
constexpr LlamaVariant kQwen2 = {.rope_pairs_across_halves = true};
constexpr LlamaVariant kQwen2Moe = {
    .rope_pairs_across_halves = true, .weighing = steps::Weighing::softmax_of_all, .shared_expert = true};
constexpr LlamaVariant kQwen3 = {.rope_pairs_across_halves = true, .head_norms = true};

constexpr std::array<Family, 7> kFamilies = {{
    {"gemma4", build_gemma4},
    {"gpt-oss", llama_with<kGptOss>},
    {"llama", llama_with<LlamaVariant{}>},
    {"qwen2", llama_with<kQwen2>},
    {"qwen2moe", llama_with<kQwen2Moe>},
    {"qwen3", llama_with<kQwen3>},
    {"qwen3moe", llama_with<kQwen3>},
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
