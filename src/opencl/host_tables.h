// Embeddings whose tables stay in the mapped file. The host decodes each batch's rows, and sends only those.
#pragma once

#include "opencl/weights.h"
#include "opencl/workspace.h"

namespace clove::opencl {

class HostTables {
 public:
  HostTables(const steps::Model& model, const Weights& weights);

  [[nodiscard]] bool empty() const { return steps_.empty(); }

  // Writes the steps' outputs, which no earlier step may touch. The tokens are in range.
  void look_up(std::span<const DeviceColumn> columns, const Workspace& workspace);

 private:
  std::vector<const steps::Embedding*> steps_;
  std::vector<float> rows_;
};

}  // namespace clove::opencl
