// Turns steps into launches.
#pragma once

#include <map>
#include <vector>

#include "opencl/dataflow.h"
#include "opencl/matmul_shape.h"
#include "opencl/plan.h"
#include "opencl/resident.h"
#include "opencl/variants.h"
#include "steps/processor.h"

namespace clove::opencl {

using steps::blocks_of;

// The bytes of one column's plain values.
inline size_t column_bytes(uint32_t width) { return steps::padded_width(width) * sizeof(float); }

// The forms in which a step leaves its result.
struct Output {
  bool values = false;
  Encoding encoding;
  std::span<const float> gains;  // that the encoded forms are multiplied by
};

// What step `index` leaves in a plan that ends at `end`. Before the tail it also encodes in vain, where that makes its
// program the one that other layers have.
Needs output_needs(const Resident& on, size_t index, size_t end);

// The launches of one plan, for batches of up to `columns` columns, a power of two, at positions below `context`.
class Lowering {
 public:
  // With `room` for fewer columns, a power of two from 128 up, the same programs take narrower batches in less memory.
  Lowering(Resident& resident, const Variants& variants, steps::Role role, uint32_t columns, uint32_t context,
           uint32_t room = UINT32_MAX)
      : on_(resident),
        variants_(variants),
        role_(role),
        columns_(columns),
        context_(context),
        room_(std::min(room, columns)) {}

  void add_steps(size_t first, size_t end);

  // One step, as it is in a plan that ends at `end` and hands it `input`.
  void add_alone(size_t index, size_t end, const std::optional<Encoding>& input);

  // Only the launch that writes an attention step's cache, for any number of columns.
  void add_store_alone(size_t index);

  void add_sampling();
  std::vector<Launch> take() { return std::exchange(launches_, {}); }
  [[nodiscard]] const Output& last_output() const { return output_; }

 private:
  // Of the step that is being added.
  [[nodiscard]] const DeviceProfile& profile() const { return variants_.of(step_, role_).profile; }
  [[nodiscard]] const Tuning& tuning() const { return variants_.of(step_, role_).tuning; }

  void add(size_t index, const steps::Embedding& step);
  void add(size_t index, const steps::Projection& step);
  void add(size_t index, const steps::Residual& step);
  void add(size_t index, const steps::Attention& step);

  void add_encode(size_t reader, steps::Value value);
  void add_matvec(size_t index, const steps::Projection& step, const Piece& piece);
  void add_matmul(size_t index, const steps::Projection& step, const Piece& piece, std::span<const Segment> segments);

  // Whether a library multiplies all of a step's weights. If so, a launch of Clove's finishes the step.
  [[nodiscard]] bool is_supplied(size_t index) const;
  void add_supplied(size_t index, const steps::Projection& step);
  void add_finish_of_sums(size_t index, const steps::Projection& step);

  // For kernels/projection.cl: all of PROJECTION but the layouts.
  void define_projection(size_t index, const steps::Projection& step, Initializer layouts, bool adds_to_output,
                         ProgramSpec& program) const;

  // With the OPERAND_PARAMETERS of kernels/projection.cl.
  [[nodiscard]] Launch projection_launch(size_t index, const steps::Projection& step, const Piece& piece,
                                         std::span<const Segment> segments, ProgramSpec program) const;

  // Adds the image that follows a projection's other arguments, if it takes one.
  void attach_image(const Piece& piece);

  // These come before a projection that fans out several columns, and after one that fans in a prompt.
  void add_routing(size_t index, const steps::Projection& step);
  void add_sum_of_experts(size_t index, const steps::Projection& step);
  [[nodiscard]] const ValueSpace& scores_of(const steps::Projection& step) const;  // without experts, any value
  [[nodiscard]] MatmulShape shape_of(const steps::Projection& step, uint32_t tiles) const;

  [[nodiscard]] Launch attention_launch(size_t index, const steps::Attention& step, ProgramSpec program) const;
  [[nodiscard]] Launch attention_in_floats(size_t index, const steps::Attention& step) const;
  [[nodiscard]] Launch attention_by_teams(size_t index, const steps::Attention& step) const;
  void add_store(size_t index, const steps::Attention& step);
  void add_decode_attention(size_t index, const steps::Attention& step);

  // Every kernel's first argument is the arena. This puts it there.
  void push(Launch launch);

  // Gives a launch the OUTPUT_PARAMETERS and NEEDS of step `index`, and adds it to the plan.
  void push_with_output(size_t index, Launch launch, bool can_encode = true);
  [[nodiscard]] Encoding encoding_for(const std::vector<size_t>& readers) const;
  void attach_output(Launch& launch, steps::Value value, const Needs& needs);

  Resident& on_;
  const Variants& variants_;
  steps::Role role_;
  uint32_t columns_;
  uint32_t context_;
  uint32_t room_;
  size_t step_ = 0;
  size_t end_ = 0;
  std::map<size_t, Encoding> encodings_;  // of the projections whose input an earlier launch encodes
  std::optional<Encoding> input_;         // of the step that is being added, if it is one of those
  Output output_;
  std::vector<Launch> launches_;
};

// For kernels/formats.cl.
Initializer describe(const steps::PackedLayout& layout);
void define_formats(ProgramSpec& program, bool streams_weights);

Initializer describe(const Encoding& encoding);

// The segments' share of the step's work.
std::function<Work(const BatchShape&)> work_of(const steps::Projection& step, std::span<const Segment> segments);

// For kernels/projection.cl.
void define_combines(ProgramSpec& program);

// For kernels/routing.cl. It returns the step's Routing.
Initializer define_routing(ProgramSpec& program, const steps::Projection& step);

// As many runs as a batch's pairs can need.
uint32_t most_runs(const steps::Projection& step, uint32_t columns, uint32_t run_pairs);

// For the kernels in which a thread makes four values of a column.
std::function<Grid(const BatchShape&)> quad_grid(uint32_t width, uint32_t group);

// Sets the settings of one sequence, for the launches of add_sampling().
void write_sampling(const Workspace& workspace, uint32_t sequence, const steps::Sampling& sampling,
                    uint32_t vocabulary);
void reserve_samplings(Workspace& workspace, uint32_t sequences);

}  // namespace clove::opencl
