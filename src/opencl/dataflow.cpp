#include "opencl/dataflow.h"

#include "base/numbers.h"
#include "gguf/blocks.h"

namespace clove::opencl {
namespace {

using steps::Projection;

const Projection& projection_at(const steps::Model& model, size_t index) {
  return std::get<Projection>(model.steps[index].operation);
}

bool have_same_gains(const Projection& a, const Projection& b) {
  return a.norm && b.norm ? a.norm->gains == b.norm->gains : !a.norm && !b.norm;
}

}  // namespace

size_t Encoding::bytes(uint32_t blocks) const {
  const size_t padded = round_up(blocks, 8);
  return round_up(padded * (codes ? 16 : 4), 128) +
         padded * ((codes ? 32 : 0) + (bfloats ? 64 : 0) + (floats ? 128 : 0) + (woven != 0 ? 36 : 0));
}

Needs needs_of(const steps::Model& model, steps::Value value, size_t first, size_t end) {
  Needs needs = {.values = first == model.steps.size()};
  for (size_t index = first; index < model.steps.size(); ++index) {
    const auto* reader = std::get_if<Projection>(&model.steps[index].operation);
    if (reader != nullptr && reader->input == value) {
      // A reader that encodes for itself overwrites what later ones might have shared.
      if (!needs.encoded_for.empty() && !have_same_gains(*reader, projection_at(model, needs.encoded_for.front())))
        end = 0;
      if (index < end) needs.encoded_for.push_back(index);
      needs.values |= index >= end;
    }
    needs.values |= model.steps[index].reads_plain(value);
    if (model.steps[index].output() == value) break;
  }
  return needs;
}

}  // namespace clove::opencl
