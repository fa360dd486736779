// Launches, prepared once and replayed for each batch.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "opencl/arena.h"
#include "opencl/dataflow.h"
#include "opencl/programs.h"
#include "opencl/recording.h"
#include "steps/work.h"

namespace clove::opencl {

// All that the host knows of a batch when it replays a plan. The rest is in device memory.
struct BatchShape {
  uint32_t columns = 0;
  uint32_t deepest = 0;     // the highest position
  bool consecutive = true;  // in one sequence
  bool draws = false;       // whether any column samples at a temperature
};

using steps::Work;

// A number, or a region's offset in the arena.
using Word = std::variant<uint32_t, const Region*>;

// A uint4. Each argument costs the host time, so numbers travel together.
using Words = std::array<Word, 4>;

struct ImageOver {
  const Buffer* buffer;
};

// A null or empty buffer is a null pointer.
using Argument = std::variant<const Buffer*, uint32_t, Words, ImageOver>;

struct Launch {
  std::string name;
  ProgramSpec program;
  std::vector<Argument> arguments;
  std::function<Grid(const BatchShape&)> grid;
  std::function<Work(const BatchShape&)> work = [](const BatchShape&) { return Work(); };
  size_t step = 0;
  std::optional<Encoding> input;  // in which an earlier step leaves this step's input, if one does
};

// Times launches on the device's own clock.
class Stopwatch {
 public:
  void add(const std::string& name, Work work, Owned<cl_event> event);
  std::vector<steps::StepTime> take();

 private:
  struct Lap {
    size_t step;
    Owned<cl_event> event;
  };
  void collect();

  std::vector<steps::StepTime> times_;
  std::vector<Lap> laps_;
};

std::set<ProgramSpec> programs_of(std::span<const Launch> launches);

class Plan {
 public:
  // The programs must have been built.
  Plan(std::vector<Launch> launches, const Programs& programs);

  // `stopwatch` may be null.
  void enqueue(const Device& device, const BatchShape& shape, uint32_t launches_per_flush, Stopwatch* stopwatch);

  // The same from command buffers, which are recorded again whenever the grids change.
  void replay(const Device& device, const BatchShape& shape, uint32_t launches_per_flush);

 private:
  void bind(const Device& device);

  std::vector<Launch> launches_;
  std::vector<Owned<cl_kernel>> kernels_;
  uint64_t bound_generation_ = 0;
  std::vector<Range> ranges_;
  std::unique_ptr<Recording> recording_;
};

}  // namespace clove::opencl
