#include "opencl/capacity.h"

#include <algorithm>
#include <bit>

#include "opencl/lowering.h"

namespace clove::opencl {
namespace {

// Of the values that a batch passes between layers, for one column.
size_t activation_bytes(const steps::Model& model) {
  size_t bytes = 0;
  for (const uint32_t width : model.widths) bytes += column_bytes(width);
  bytes -= column_bytes(model.vocabulary());
  size_t pairs = 1;
  for (const steps::Step& step : model.steps) {
    const auto* projection = std::get_if<steps::Projection>(&step.operation);
    if (projection == nullptr || !projection->fans(steps::Fan::in)) continue;
    pairs = std::max(pairs, projection->routing->used * column_bytes(model.widths[step.output()]));
  }
  // A value's encodings take up to twice its plain size, but only the narrow stream needs all forms.
  return bytes + pairs + 2 * column_bytes(model.widths.front());
}

}  // namespace

// A third of the arena is left for constants and logits.
steps::Capacity settle(const steps::Model& model, steps::Capacity asked, const DeviceProfile& profile,
                       const Tuning& tuning) {
  const uint32_t fitting =
      std::bit_floor(static_cast<uint32_t>(profile.largest_buffer / 3 * 2 / activation_bytes(model)));
  asked.micro_batch = std::min(asked.micro_batch == 0 ? tuning.micro_batch : asked.micro_batch,
                               std::max(fitting, steps::kWidestDecode));
  asked.context = KvCache::longest_context(model, asked, profile.largest_buffer);
  asked.context = std::min<uint64_t>(asked.context, profile.largest_buffer / sizeof(steps::Token) / asked.sequences);
  asked.micro_batch = std::min(asked.micro_batch, asked.context);
  if (asked.logit_rows * column_bytes(model.vocabulary()) > profile.largest_buffer / 4) asked.logit_rows = 1;
  return asked;
}

// The arena is held twice while it grows, and so is one buffer of the cache.
uint64_t working_bytes(const steps::Model& model, const steps::Capacity& capacity, const DeviceProfile& profile) {
  constexpr uint64_t kConstants = 32 << 20;
  constexpr uint64_t kSplitStates = 40 << 20;
  constexpr uint64_t kCacheBuffer = 64 << 20;
  const uint64_t activations = std::bit_ceil(std::max(capacity.micro_batch, 32U)) * activation_bytes(model);
  const uint64_t logits = column_bytes(model.vocabulary());
  const uint64_t arena = activations + 32 * logits + kConstants;
  const uint64_t history = uint64_t{capacity.sequences} * capacity.context * sizeof(steps::Token);
  uint64_t bytes = 0;
  for (const uint64_t buffer :
       {arena, arena, activations / 2, kSplitStates, kCacheBuffer, history, 3 * logits * steps::kWidestDecode}) {
    bytes += std::min(buffer, profile.largest_buffer);
  }
  return bytes;
}

}  // namespace clove::opencl
