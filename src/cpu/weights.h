// Where the CPU finds each packed strip.
#pragma once

#include "base/callbacks.h"
#include "base/system.h"
#include "steps/processor.h"

namespace clove::cpu {

class Weights {
 public:
  // `lent` are strips that another processor holds in the host's memory.
  Weights(const steps::Model& model, steps::StripTable lent) : model_(model), strips_(std::move(lent)) {}

  // Packs those of the matrices that are not yet held, releasing the file's pages as it goes.
  void hold(std::span<const steps::Matrix* const> matrices, uint32_t threads, const Progress& progress);

  // Null if the matrix is not held, and has to be packed from the file each time it is read.
  [[nodiscard]] const uint8_t* const* strips_of(const steps::Matrix& matrix) const;

  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  const steps::Model& model_;
  steps::StripTable strips_;
  std::vector<Pages> memory_;
  uint64_t bytes_ = 0;
};

}  // namespace clove::cpu
