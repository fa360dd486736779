// Turns steps into launches.
#pragma once

#include <set>
#include <vector>

#include "opencl/dataflow.h"
#include "opencl/kv_cache.h"
#include "opencl/plan.h"
#include "opencl/tuning.h"
#include "opencl/weights.h"
#include "opencl/workspace.h"
#include "steps/packed_layout.h"

namespace clove::opencl {

// A model on a device.
struct Resident {
  const steps::Model& model;
  const steps::Capacity& capacity;
  const Device& device;
  const Tuning& tuning;
  const Weights& weights;
  const KvCache& cache;
  Workspace& workspace;
};

inline uint32_t blocks_of(uint32_t width) { return divide_up(width, gguf::kGroupValues); }

// The bytes of one column's plain values.
inline size_t column_bytes(uint32_t width) { return size_t{blocks_of(width)} * gguf::kGroupValues * sizeof(float); }

// The most columns that one work-group of a prefill projection takes. Buffers hold a multiple of it.
uint32_t prefill_column_multiple(const Tuning& tuning);

// The launches of one plan, for batches of up to `columns` columns.
class Lowering {
 public:
  Lowering(const Resident& resident, steps::Role role, uint32_t columns);

  void add_steps(size_t first, size_t end);
  void add_sampling();
  std::vector<Launch> take() { return std::move(launches_); }

 private:
  void add(size_t index, const steps::Embedding& step);
  void add(size_t index, const steps::Projection& step);
  void add(size_t index, const steps::Attention& step);

  void add_encode(size_t reader, const steps::Projection& step);
  void add_matvec(size_t index, const steps::Projection& step, const Piece& piece);
  void add_matmul(size_t index, const steps::Projection& step, const Piece& piece, std::span<const Segment> segments);
  void push_projection(size_t index, const steps::Projection& step, const Piece& piece,
                       std::span<const Segment> segments, Launch launch);

  [[nodiscard]] Launch attention_launch(size_t index, const steps::Attention& step, ProgramSpec program) const;
  void add_decode_attention(size_t index, const steps::Attention& step);
  void add_prefill_attention(size_t index, const steps::Attention& step);

  // Gives a launch the OUTPUT_PARAMETERS and NEEDS of step `index`, and adds it to the plan.
  void push_with_output(size_t index, Launch launch, bool can_encode = true);
  void attach_output(Launch& launch, steps::Value value, const Needs& needs);

  Resident on_;
  steps::Role role_;
  uint32_t columns_;
  size_t end_ = 0;
  std::set<size_t> encoded_for_;  // the projections whose input an earlier launch encodes
  std::vector<Launch> launches_;
};

// For kernels/formats.cl.
Initializer describe(const steps::PackedLayout& layout);
void define_formats(ProgramSpec& program, bool streams_weights);

Initializer describe(const Encoding& encoding);

// Sets the settings of one sequence, for the launches of add_sampling().
void write_sampling(const Workspace& workspace, uint32_t sequence, const steps::Sampling& sampling,
                    uint32_t vocabulary);
void reserve_samplings(Workspace& workspace, uint32_t sequences);

}  // namespace clove::opencl
