#include "opencl/host_tables.h"

#include "base/numbers.h"
#include "gguf/blocks.h"

namespace clove::opencl {

HostTables::HostTables(const steps::Model& model, const Weights& weights) {
  for (size_t index = 0; index < model.steps.size(); ++index) {
    const auto* step = std::get_if<steps::Embedding>(&model.steps[index].operation);
    if (step != nullptr && weights.of(index).pieces == nullptr) steps_.push_back(step);
  }
}

void HostTables::look_up(std::span<const DeviceColumn> columns, const Workspace& workspace) {
  for (const steps::Embedding* step : steps_) {
    const steps::Matrix& table = step->table;
    const size_t stride = round_up(table.row_length, gguf::kGroupValues);
    rows_.assign(columns.size() * stride, 0);
    for (size_t i = 0; i < columns.size(); ++i) {
      gguf::decode(table.format, table.data.subspan(columns[i].token * table.row_bytes(), table.row_bytes()),
                   std::span(rows_).subspan(i * stride, table.row_length));
    }
    for (float& value : rows_) value *= step->scale;
    workspace.values[step->output].plain.write(0, rows_.data(), rows_.size() * sizeof(float));
  }
}

}  // namespace clove::opencl
