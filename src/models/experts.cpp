#include "models/experts.h"

#include "base/error.h"
#include "gguf/blocks.h"

namespace clove::models {
namespace {

// `suffix` ends the tensors' names. A merged tensor has each expert's gate rows, and then its up rows.
Experts read_group(ModelFile& file, const std::string& block, std::string_view suffix, uint32_t width, uint32_t count) {
  const auto name = [&](std::string_view part) { return fmt::format("{}ffn_{}_{}", block, part, suffix); };
  Experts experts;
  steps::Matrix& gate = experts.gate.weights;
  if (file.has(name("gate_up") + ".weight")) {
    const uint32_t inner = file.rows(name("gate_up") + ".weight") / 2;
    gate = file.matrix(name("gate_up") + ".weight", uint64_t{2} * inner, width, count);
    gate.rows = inner;
    experts.up.weights = gate;
    experts.up.weights.data = gate.data.subspan(inner * gate.row_bytes());
  } else {
    experts.gate = file.linear(name("gate"), file.rows(name("gate") + ".weight"), width, count);
    experts.up = file.linear(name("up"), gate.rows, width, count);
  }
  if (gate.rows % gguf::kGroupValues != 0 || uint64_t{gate.rows} * count > kLargestSize) {
    fail(
        "{} experts of width {} are not supported: use a model whose experts' widths are a multiple of {}, and {} at "
        "most together",
        count, gate.rows, gguf::kGroupValues, kLargestSize);
  }
  experts.down = file.linear(name("down"), width, gate.rows, count);
  if (experts.down.bias.empty() && file.has(name("down") + ".scale"))
    experts.scales = file.vector(name("down") + ".scale", count);
  return experts;
}

}  // namespace

Experts read_experts(ModelFile& file, const std::string& block, uint32_t width, steps::Weighing weighing) {
  const uint32_t count = file.size("expert_count");
  const uint32_t used = file.size("expert_used_count");
  if (count > steps::kMostExperts)
    fail("{} experts are too many: use a model with {} at most", count, steps::kMostExperts);
  if (used > count) fail("the model uses {} of {} experts: {}", used, count, kDamaged);
  if (file.has(block + "ffn_gate.0.weight")) {
    fail("the file has a tensor for each expert, as in early Mixtral files: download a newer conversion");
  }
  Experts experts = read_group(file, block, "exps", width, count);
  experts.router = file.linear(block + "ffn_gate_inp", count, width);
  experts.used = used;
  experts.weighing = weighing;
  return experts;
}

Experts read_shared_expert(ModelFile& file, const std::string& block, uint32_t width) {
  Experts experts = read_group(file, block, "shexp", width, 1);
  experts.router = file.linear(block + "ffn_gate_inp_shexp", 1, width);
  experts.used = 1;
  experts.weighing = steps::Weighing::sigmoid;
  return experts;
}

}  // namespace clove::models
