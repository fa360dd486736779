// The memory that batches pass through. Lowering grows each part to what its launches need.
#pragma once

#include <deque>

#include "opencl/arena.h"
#include "opencl/plan.h"

namespace clove::opencl {

// As in kernels/column.cl.
struct DeviceColumn {
  int32_t token;
  uint32_t position;
  uint32_t sequence;
  uint32_t batch_size;
};

// The forms of one steps::Value, as kernels/activations.cl lays them out.
struct ValueSpace {
  explicit ValueSpace(Arena& arena)
      : plain(arena.add()),
        encoded(arena.add()),
        choices(arena.add()),
        pair_count(arena.add()),
        order(arena.add()),
        runs(arena.add()) {}

  Region& plain;
  Region& encoded;

  // Of scores: what they lead to. See kernels/routing.cl.
  Region& choices;
  Region& pair_count;
  Region& order;
  Region& runs;
};

struct Workspace {
  Workspace(Device& device, Arena& shared, size_t value_count)
      : arena(shared),
        columns(arena.add()),
        pair_values(arena.add()),
        history(device, "the context's tokens"),
        samplings(device, "the sampling settings"),
        split_states(device, "attention"),
        queries(device, "attention"),
        span_tops(device, "sampling"),
        span_masses(device, "sampling"),
        span_list(device, "sampling"),
        candidates(device, "sampling"),
        picks(device, "sampling") {
    for (size_t i = 0; i < value_count; ++i) values.emplace_back(arena);
  }

  // What every plan expects to be there.
  void reserve_for(const steps::Capacity& capacity);

  // Gives the columns to the launches that follow.
  BatchShape send(std::span<const steps::Column> batch);

  Arena& arena;
  Region& columns;
  Region& pair_values;
  std::deque<ValueSpace> values;

  Buffer history;
  Buffer samplings;
  Buffer split_states;
  Buffer queries;
  Buffer span_tops;
  Buffer span_masses;
  Buffer span_list;
  Buffer candidates;
  Buffer picks;

 private:
  std::vector<DeviceColumn> staged_;
};

}  // namespace clove::opencl
