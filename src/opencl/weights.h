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
  size_t bytes = 0;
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

struct Shipment;

class Weights {
 public:
  // Lays out the steps marked in `runs`, which is all that lowering needs.
  Weights(Device& device, Arena& arena, const steps::Model& model, const std::vector<bool>& runs);

  // The same for a model that has the matrices of another, but perhaps other vectors.
  Weights(const Weights& lender, Arena& arena, const steps::Model& model, const std::vector<bool>& runs);
  ~Weights();
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;

  // Packs and uploads them, a few megabytes at a time, releasing the file's pages as it goes.
  void upload(const std::vector<bool>& lends, const Progress& progress);

  // The strips of the steps marked in `lends`, if the device shares the host's memory.
  [[nodiscard]] const steps::StripTable& lent() const { return lent_; }
  [[nodiscard]] const StepWeights& of(size_t step) const { return steps_[step]; }

 private:
  Device& device_;
  const steps::Model& model_;
  std::unique_ptr<Shipment> shipment_;                    // until it is uploaded
  std::map<std::vector<const uint8_t*>, Pieces> packed_;  // by the matrices' addresses: a tied head is held once
  std::deque<StepWeights> steps_;
  steps::StripTable lent_;
};

}  // namespace clove::opencl
