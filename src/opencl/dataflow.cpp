#include "opencl/dataflow.h"

#include "gguf/blocks.h"

namespace clove::opencl {

Encoding encoding_for(const steps::Projection& step) {
  Encoding encoding;
  for (const steps::Linear& part : step.parts)
    (gguf::is_quantized(part.weights.format) ? encoding.codes : encoding.floats) = true;
  return encoding;
}

Needs needs_of(const steps::Model& model, size_t step, size_t end, bool can_encode) {
  const steps::Value value = model.steps[step].output();
  Needs needs = {.values = step + 1 == model.steps.size()};
  for (size_t later = step + 1; later < model.steps.size(); ++later) {
    const auto* projection = std::get_if<steps::Projection>(&model.steps[later].operation);
    const auto* attention = std::get_if<steps::Attention>(&model.steps[later].operation);
    if (projection != nullptr && projection->input == value) {
      if (can_encode && later < end && !needs.encoded_for) {
        needs.encoded_for = later;
      } else {
        needs.values = true;
      }
    }
    if (attention != nullptr && attention->input == value) needs.values = true;
    if (model.steps[later].output() == value) {
      needs.values |= projection != nullptr && projection->adds_to_output;
      break;
    }
  }
  return needs;
}

}  // namespace clove::opencl
