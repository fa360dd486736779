// The buffers that batches pass through. Lowering grows each to what its launches need.
#pragma once

#include <deque>

#include "opencl/device.h"

namespace clove::opencl {

// As in kernels/column.cl.
struct DeviceColumn {
  int32_t token;
  uint32_t position;
  uint32_t sequence;
  uint32_t batch_size;
};

// What one value of scores leads to. See kernels/routing.cl.
struct RoutingBuffers {
  explicit RoutingBuffers(Device& device)
      : choices(device, "routing"), pair_count(device, "routing"), order(device, "routing"), runs(device, "routing") {}

  Buffer choices;
  Buffer pair_count;
  Buffer order;
  Buffer runs;
};

struct Workspace {
  Workspace(Device& device, size_t value_count)
      : columns(device, "a batch"),
        history(device, "the context's tokens"),
        samplings(device, "the sampling settings"),
        split_states(device, "attention"),
        queries(device, "attention"),
        pair_values(device, "the experts' results"),
        span_tops(device, "sampling"),
        span_masses(device, "sampling"),
        span_list(device, "sampling"),
        candidates(device, "sampling"),
        picks(device, "sampling") {
    for (size_t i = 0; i < value_count; ++i) {
      values.emplace_back(device, "a batch's activations");
      encoded.emplace_back(device, "a batch's activations");
      routings.emplace_back(device);
    }
  }

  Buffer columns;
  Buffer history;
  Buffer samplings;
  Buffer split_states;
  Buffer queries;
  Buffer pair_values;
  Buffer span_tops;
  Buffer span_masses;
  Buffer span_list;
  Buffer candidates;
  Buffer picks;

  // For each steps::Value, as kernels/activations.cl lays them out.
  std::deque<Buffer> values;
  std::deque<Buffer> encoded;
  std::deque<RoutingBuffers> routings;
};

}  // namespace clove::opencl
