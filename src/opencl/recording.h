// Launches in command buffers (cl_khr_command_buffer), which spare the host a call for each.
#pragma once

#include <array>
#include <vector>

#include "opencl/device.h"

namespace clove::opencl {

// Work-groups along each dimension. A launch with none is skipped.
using Grid = std::array<size_t, 3>;

// A launch, as a driver takes it.
struct Range {
  Range(cl_kernel bound, Grid grid, size_t group_size)
      : kernel(bound), threads{grid[0] * group_size, grid[1], grid[2]}, group{group_size, 1, 1} {}

  [[nodiscard]] bool empty() const { return threads[0] * threads[1] * threads[2] == 0; }
  bool operator==(const Range&) const = default;

  cl_kernel kernel;
  Grid threads;
  Grid group;
};

class Recording {
 public:
  // It keeps the arguments that the kernels have now.
  Recording(const Device& device, std::vector<Range> ranges, uint32_t launches_per_flush);
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }
  void play();

 private:
  struct Functions;
  struct Take;

  void record(Take& take) const;

  const Device& device_;
  std::vector<Range> ranges_;
  uint32_t launches_per_flush_;
  std::unique_ptr<Functions> functions_;

  // A buffer cannot be queued while it is pending, and a token is queued before the last one has ended. So two take
  // turns.
  std::vector<Take> takes_;
  size_t played_ = 0;
};

}  // namespace clove::opencl
