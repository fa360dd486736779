// Launches, prepared once and replayed for each batch.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "opencl/arena.h"
#include "opencl/programs.h"
#include "steps/work.h"

namespace clove::opencl {

// All that the host knows of a batch when it replays a plan. The rest is in device memory.
struct BatchShape {
  uint32_t columns = 0;
  uint32_t deepest = 0;     // the highest position
  bool consecutive = true;  // in one sequence
  bool draws = false;       // whether any column samples at a temperature
};

// Work-groups along each dimension. A launch with none is skipped.
using Grid = std::array<size_t, 3>;

using steps::Work;

// A number, or a region's offset in the arena.
using Word = std::variant<uint32_t, const Region*>;

// A uint4. Each argument costs the host time, so numbers travel together.
using Words = std::array<Word, 4>;

// A null or empty buffer is a null pointer.
using Argument = std::variant<const Buffer*, uint32_t, Words>;

struct Launch {
  std::string name;
  ProgramSpec program;
  std::vector<Argument> arguments;
  std::function<Grid(const BatchShape&)> grid;
  std::function<Work(const BatchShape&)> work = [](const BatchShape&) { return Work(); };
  size_t step = 0;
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

std::set<ProgramSpec> programs_of(const std::vector<Launch>& launches);

class Plan {
 public:
  // A steps::Unbuildable if the driver cannot compile a launch.
  Plan(std::vector<Launch> launches, Programs& programs, const Progress& progress);

  // Null if the driver can run each kernel, as it was built, in groups of the size that it was built for.
  [[nodiscard]] const Launch* misfit(const DeviceProfile& profile) const;

  // `stopwatch` may be null.
  void enqueue(const Device& device, const BatchShape& shape, uint32_t launches_per_flush, Stopwatch* stopwatch);

 private:
  void bind();

  std::vector<Launch> launches_;
  std::vector<Owned<cl_kernel>> kernels_;
  uint64_t bound_generation_ = 0;
};

}  // namespace clove::opencl
