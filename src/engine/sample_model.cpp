#include "engine/sample_model.h"

#include <fmt/core.h>

#include <cmath>

namespace clove::engine {
namespace {

using gguf::Format;
using steps::Projection;

constexpr uint32_t kWidth = 256;
constexpr uint32_t kVocabulary = 1001;

// Its values.
enum : steps::Value { stream, branch, heads, scores, chosen, logits };

}  // namespace

steps::Model sample_model(steps::RandomWeights& random) {
  steps::Model model = {.widths = {kWidth, kWidth, kWidth / 2, 8, 2 * kWidth, kVocabulary}, .trained_context = 4096};
  const auto add = [&](std::string name, auto operation) {
    model.steps.push_back({std::move(name), std::move(operation), 0});
  };
  const auto norm = [&] { return steps::RmsNorm{random.vector(kWidth, 1, 0.1F), 1e-5F}; };
  const auto linear = [&](Format format, uint32_t rows = kWidth, uint32_t length = kWidth) {
    return steps::Linear{random.matrix(format, rows, length)};
  };

  model.steps.push_back({"embed", steps::Embedding{random.matrix(Format::q4_k, kVocabulary, kWidth), stream}});
  steps::Value input = stream;
  for (const gguf::FormatInfo& format : gguf::kFormats) {
    const steps::Value output = input == stream ? branch : stream;
    add(std::string(format.name),
        Projection{.input = input, .norm = norm(), .parts = {linear(format.format)}, .output = output});
    input = output;
  }

  for (const Format cache : {Format::f16, Format::q8_0, Format::q4_0}) {
    steps::Attention attention = {.input = branch,
                                  .heads = 2,
                                  .kv_heads = 1,
                                  .head_size = 64,
                                  .formats = {cache, cache},
                                  .score_scale = 0.125F,
                                  .output = heads};
    for (int i = 0; i < 32; ++i) attention.rope.frequencies.push_back(std::pow(1e4, -i / 32.0));
    add("qkv", Projection{.input = stream,
                          .parts = {linear(Format::q4_0, kWidth / 2), linear(Format::q6_k, kWidth / 2)},
                          .output = branch});
    add(fmt::format("attention in {}", gguf::info(cache).name), attention);
    add("out", Projection{.input = heads,
                          .parts = {linear(Format::q8_0, kWidth, kWidth / 2)},
                          .adds_to_output = true,
                          .output = stream});
  }

  const auto experts = [&](Format format) { return steps::Linear{random.experts(format, 8, kWidth, kWidth)}; };
  steps::Routing routing = {.scores = scores, .used = 2};
  add("router", Projection{.input = stream, .parts = {linear(Format::f32, 8)}, .output = scores});
  add("experts gate_up", Projection{.input = stream,
                                    .parts = {experts(Format::q4_k), experts(Format::q4_k)},
                                    .combine = steps::Combine::swiglu,
                                    .routing = routing,
                                    .output = chosen});
  routing.fan = steps::Fan::in;
  add("experts down",
      Projection{.input = chosen, .parts = {experts(Format::mxfp4)}, .routing = routing, .output = branch});
  add("residual", steps::Residual{.terms = {{branch}}, .norm = norm(), .output = stream});
  model.tail = model.steps.size();
  add("head",
      Projection{.input = stream, .norm = norm(), .parts = {linear(Format::q6_k, kVocabulary)}, .output = logits});
  return model;
}

}  // namespace clove::engine
