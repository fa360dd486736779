#include "convert/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/printable.h"
#include "gguf/quantize.h"

namespace clove::convert {
namespace {

using gguf::Format;
using Shape = std::vector<uint64_t>;

constexpr uint64_t kPieceValues = 1 << 18;
constexpr float kLargestHalf = 65504;

// In the source's order: row length last.
std::string describe(const Shape& shape) {
  return printable(fmt::format("{}", fmt::join(shape.rbegin(), shape.rend(), ", ")));
}

// How one source tensor becomes a GGUF one. A vector counts as rows of one value.
struct Recipe {
  std::string source_name;
  SourceTensor source;
  Format format;
  uint64_t paired_rows;  // if not 0: in each head of this many rows, the two halves are interleaved

  [[nodiscard]] uint64_t row_length() const { return source.shape.size() == 1 ? 1 : source.shape[0]; }

  [[nodiscard]] uint64_t source_row(uint64_t row) const {
    if (paired_rows == 0) return row;
    const uint64_t in_head = row % paired_rows;
    return row - in_head + in_head / 2 + in_head % 2 * (paired_rows / 2);
  }

  // Every format but f32 holds its values or its scales as halves.
  void check(std::span<const float> values) const {
    const float largest = format == Format::f32 ? std::numeric_limits<float>::max() : kLargestHalf;
    const auto misfit = std::ranges::find_if_not(values, [&](float value) { return std::fabs(value) <= largest; });
    if (misfit != values.end()) {
      fail("tensor '{}' holds the value {}, which {} cannot: check the model's weights", source_name, *misfit,
           gguf::info(format).name);
    }
  }

  // Converts a piece at a time, and lets go of the pages behind it.
  void operator()(const gguf::Writer::Sink& sink) const {
    const uint64_t rows = source.shape.back();
    const uint64_t length = row_length();
    const uint64_t row_bytes = gguf::byte_size(source.format, length);
    const uint64_t piece_rows = gguf::aligned(kPieceValues / length + 1, std::max<uint64_t>(paired_rows, 1));
    std::vector<float> values;
    for (uint64_t first = 0; first < rows; first += piece_rows) {
      const uint64_t count = std::min(piece_rows, rows - first);
      values.resize(count * length);
      for (uint64_t row = 0; row < count; ++row) {
        gguf::decode(source.format, source.data.subspan(source_row(first + row) * row_bytes, row_bytes),
                     std::span(values).subspan(row * length, length));
      }
      source.file->release(source.data.subspan(first * row_bytes, count * row_bytes));
      check(values);
      sink(gguf::quantize(format, values));
    }
  }
};

// Moves tensors from the source to the writer, one name at a time.
class Transfer {
 public:
  Transfer(const Config& config, SourceTensors sources, Format format, gguf::Writer& writer)
      : config_(config), sources_(std::move(sources)), format_(format), writer_(writer) {}

  void model() {
    // Four bits in the output head cost more quality than anywhere else.
    const Format head_format = format_ == Format::q4_0 ? Format::q8_0 : format_;
    const Shape table = {config_.width, config_.vocabulary};
    move("model.embed_tokens.weight", "token_embd.weight", table, config_.tied_head ? head_format : format_);
    for (uint32_t index = 0; index < config_.layers; ++index) layer(index);
    move("model.norm.weight", "output_norm.weight", {config_.width}, Format::f32);
    if (config_.tied_head) {
      sources_.erase("lm_head.weight");
    } else {
      move("lm_head.weight", "output.weight", table, head_format);
    }
    refuse_leftovers();
  }

 private:
  struct Projection {
    std::string_view from;
    std::string_view to;
    uint64_t inputs;
    uint64_t outputs;
    bool bias = false;
    uint64_t paired_rows = 0;
  };

  void layer(uint32_t index) {
    const Family& family = config_.family;
    const uint64_t width = config_.width;
    const uint64_t head = config_.head_size;
    const uint64_t paired = family.paired_rope ? head : 0;
    norm(index, "input_layernorm", "attn_norm", width);
    project(index, {"self_attn.q_proj", "attn_q", width, config_.heads * head, family.qkv_bias, paired});
    project(index, {"self_attn.k_proj", "attn_k", width, config_.kv_heads * head, family.qkv_bias, paired});
    project(index, {"self_attn.v_proj", "attn_v", width, config_.kv_heads * head, family.qkv_bias});
    if (family.head_norms) {
      norm(index, "self_attn.q_norm", "attn_q_norm", head);
      norm(index, "self_attn.k_norm", "attn_k_norm", head);
    }
    project(index, {"self_attn.o_proj", "attn_output", config_.heads * head, width});
    norm(index, "post_attention_layernorm", "ffn_norm", width);
    project(index, {"mlp.gate_proj", "ffn_gate", width, config_.ffn_width});
    project(index, {"mlp.up_proj", "ffn_up", width, config_.ffn_width});
    project(index, {"mlp.down_proj", "ffn_down", config_.ffn_width, width});
  }

  void norm(uint32_t index, std::string_view from, std::string_view to, uint64_t length) {
    move(fmt::format("model.layers.{}.{}.weight", index, from), fmt::format("blk.{}.{}.weight", index, to), {length},
         Format::f32);
  }

  void project(uint32_t index, const Projection& projection) {
    const std::string from = fmt::format("model.layers.{}.{}", index, projection.from);
    const std::string to = fmt::format("blk.{}.{}", index, projection.to);
    move(from + ".weight", to + ".weight", {projection.inputs, projection.outputs}, format_, projection.paired_rows);
    if (projection.bias || (config_.family.any_bias && sources_.contains(from + ".bias"))) {
      move(from + ".bias", to + ".bias", {projection.outputs}, Format::f32, projection.paired_rows);
    }
  }

  void move(const std::string& from, const std::string& to, const Shape& shape, Format format,
            uint64_t paired_rows = 0) {
    const auto entry = sources_.extract(from);
    if (!entry) fail("the model lacks tensor '{}': download all of its .safetensors files, and their index", from);
    const SourceTensor& source = entry.mapped();
    if (source.shape != shape) {
      fail("tensor '{}' has shape [{}], and config.json implies [{}]: use the config.json of these weights", from,
           describe(source.shape), describe(shape));
    }
    if (shape[0] % gguf::info(format).block_values != 0) format = Format::f16;
    writer_.add_tensor(to, format, shape, Recipe{from, source, format, paired_rows});
  }

  // Dropping a tensor would quietly give another model. Old checkpoints hold RoPE's frequencies, which are derived.
  void refuse_leftovers() const {
    for (const auto& [name, tensor] : sources_) {
      if (name.ends_with(".rotary_emb.inv_freq")) continue;
      fail("tensor '{}' has no place in a {} with this config.json: use the config.json of these weights",
           printable(name), config_.family.architecture);
    }
  }

  const Config& config_;
  SourceTensors sources_;
  Format format_;
  gguf::Writer& writer_;
};

}  // namespace

void write_weights(const Config& config, SourceTensors sources, Format format, gguf::Writer& writer) {
  if (const std::vector<float>& factors = config.rope.frequency_factors; !factors.empty()) {
    writer.add_tensor("rope_freqs.weight", Format::f32, {factors.size()}, gguf::quantize(Format::f32, factors));
  }
  Transfer(config, std::move(sources), format, writer).model();
}

}  // namespace clove::convert
