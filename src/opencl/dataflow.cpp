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

EncodedLayout::EncodedLayout(const Encoding& encoding, uint32_t blocks)
    : codes_at(round_up(encoding.codes ? blocks : divide_up(blocks, 4), 8)),
      bfloats_at(codes_at + (encoding.codes ? 2 * round_up(blocks, 8) : 0)),
      floats_at(bfloats_at + (encoding.bfloats ? 4 * round_up(blocks, 8) : 0)),
      size(floats_at + (encoding.floats ? 8 * round_up(blocks, 8) : 0)),
      woven_codes_at(encoding.woven * size),
      woven_scales_at(woven_codes_at + 2 * encoding.woven * blocks) {}

size_t Encoding::bytes(uint32_t blocks) const {
  return size_t{16} * EncodedLayout(*this, blocks).size + (woven != 0 ? 36 * round_up(blocks, 8) : 0);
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
