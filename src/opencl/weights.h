// A model's constants on the device: packed matrices, split over buffers where they must be, and small vectors.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "base/callbacks.h"
#include "opencl/arena.h"
#include "steps/packed_layout.h"

namespace clove::opencl {

// Consecutive tiles in one format. With experts, the first one's strips for these tiles, then the next one's.
struct Segment {
  gguf::Format format = gguf::Format::f32;
  uint32_t first_tile = 0;  // of the step's output
  uint32_t tiles = 0;
  size_t offset = 0;  // in the piece's buffer
};

// The weights of consecutive tiles, in one buffer. With a gate it has two segments, which both cover all its tiles.
struct Piece {
  Piece(Device& device, uint32_t first) : buffer(device, "the weights"), first_tile(first) {}

  Buffer buffer;
  uint32_t first_tile;
  uint32_t tiles = 0;
  std::vector<Segment> segments;
};

using Pieces = std::deque<Piece>;

struct StepWeights {
  explicit StepWeights(Arena& arena) : bias(arena.add()), gains(arena.add()), scales(arena.add()), turns(arena.add()) {}

  const Pieces* pieces = nullptr;
  Region& bias;    // for each expert each part's, padded to whole tiles; or the sinks, in powers of two
  Region& gains;   // of the step's norms, in the order of their declaration
  Region& scales;  // of the experts' weights
  Region& turns;   // RoPE's frequencies as 64-bit fractions of a turn
};

class Weights {
 public:
  // Packs and uploads the steps marked in `runs`, a few megabytes at a time, releasing the file's pages as it goes.
  Weights(Device& device, Arena& arena, const steps::Model& model, const std::vector<bool>& runs,
          const std::vector<bool>& lends, const Progress& progress);

  // The strips of the steps marked in `lends`, if the device shares the host's memory.
  [[nodiscard]] const steps::StripTable& lent() const { return lent_; }
  [[nodiscard]] const StepWeights& of(size_t step) const { return steps_[step]; }

 private:
  std::map<std::vector<const uint8_t*>, Pieces> packed_;  // by the matrices' addresses: a tied head is held once
  std::deque<StepWeights> steps_;
  steps::StripTable lent_;
};

}  // namespace clove::opencl
