// One side that runs steps: a GPU or the CPU. A Backend is made of one or two of them.
#pragma once

#include "base/error.h"
#include "steps/backend.h"
#include "steps/packed_layout.h"

namespace clove::steps {

// Steps from `first` up to `end`. A fan-in runs on the same side as its fan-out.
struct StepRange {
  size_t first = 0;
  size_t end = 0;

  auto operator<=>(const StepRange&) const = default;  // NOLINT(modernize-use-nullptr): a false report
};

// The processor has no kernel for this step. The count of steps stands for sampling.
class Unbuildable : public Error {
 public:
  Unbuildable(size_t step_index, const std::string& message) : Error(message), step(step_index) {}
  size_t step;
};

inline uint32_t blocks_of(size_t width) { return static_cast<uint32_t>(divide_up(width, gguf::kGroupValues)); }

// The floats of one column of a value, as processors exchange them. The padding is zero.
inline size_t padded_width(uint32_t width) { return round_up(width, gguf::kGroupValues); }

// Calls that return nothing may only queue their work, in order. Those that Backend has too mean the same.
class Processor {
 public:
  virtual ~Processor() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual uint64_t memory_in_use() const = 0;

  // One of these comes before the first such run() or sample(). An opening is a decode batch within the first
  // kWidestDecode positions, such as a short prompt: it need not wait for the kernels of deep attention.
  virtual void prepare(Role role, uint32_t columns, StepRange steps, bool opening, const Progress& progress) = 0;
  virtual void prepare_sampling(uint32_t columns, const Progress& progress) = 0;

  // As prepare() for the decode role, but it only starts what would take long, and says whether all is done.
  virtual bool prepare_aside(uint32_t columns, StepRange steps) = 0;

  virtual void map_page(Pool pool, uint32_t sequence, uint32_t index, uint32_t page) = 0;
  virtual void set_sampling(uint32_t sequence, const Sampling& sampling) = 0;

  // Starts a batch, whose columns have been checked. Values stay as they are.
  virtual void send(Role role, std::span<const Column> columns) = 0;

  // Starts the batch that is the one token just picked, if this side can do so without waiting for the pick.
  virtual bool advance() = 0;

  // Leaves the plain values of all that later steps read.
  virtual void run(StepRange steps) = 0;

  // These take whole padded columns. write_value() sets those of the batch, and move_value() brings `count` from
  // `first`, which is `count` at least, to the front.
  virtual void read_value(Value value, size_t first, std::span<float> floats) = 0;
  virtual void write_value(Value value, std::span<const float> floats) = 0;
  virtual void move_value(Value value, size_t first, size_t count) = 0;

  // Of the step that owns a cache.
  virtual void read_page(size_t step, uint32_t page, std::span<uint8_t> bytes) = 0;
  virtual void write_page(size_t step, uint32_t page, Bytes bytes) = 0;

  // Picks from the logits of each column of a decode batch. The penalties count the tokens that this side has seen: a
  // GPU those that it embedded, and the CPU those that it was sent.
  virtual void sample() = 0;
  virtual std::span<const Token> take_picks() = 0;

  // Starts all queued work.
  virtual void flush() = 0;
  virtual void finish() = 0;
  virtual std::vector<StepTime> take_step_times() = 0;
};

}  // namespace clove::steps
