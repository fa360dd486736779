#include "rig.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/numbers.h"

namespace clove::test {
namespace {

namespace reference = steps::reference;

double root_mean_square(const reference::Vector& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   static_cast<double>(values.size()));
}

}  // namespace

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

bool full_tests() { return setting("CLOVE_FULL_TESTS", "") == "1"; }

testing::AssertionResult is_close(const Rows& actual, const Rows& expected, double noise) {
  if (actual.size() != expected.size() || actual.empty()) return testing::AssertionFailure() << "rows are missing";
  reference::Vector all;
  for (const reference::Vector& row : expected) all.append_range(row);
  const double unit = root_mean_square(all);
  reference::Vector errors;
  for (size_t row = 0; row < actual.size(); ++row) {
    if (actual[row].size() != expected[row].size()) return testing::AssertionFailure() << "values are missing";
    const double largest = 8 * noise * std::max(root_mean_square(expected[row]) / unit, 1.0);
    for (size_t i = 0; i < actual[row].size(); ++i) {
      errors.push_back((actual[row][i] - expected[row][i]) / unit);
      if (std::abs(errors.back()) <= largest) continue;
      return testing::AssertionFailure() << fmt::format("value {} of column {} is {}, not {}; values are about {}", i,
                                                        row, actual[row][i], expected[row][i], unit);
    }
  }
  if (root_mean_square(errors) <= noise) return testing::AssertionSuccess();
  return testing::AssertionFailure() << fmt::format("the error is {}, over {}", root_mean_square(errors), noise);
}

std::vector<steps::Column> consecutive(size_t count, uint32_t first_position, uint32_t sequence) {
  std::vector<steps::Column> columns(count);
  for (uint32_t i = 0; i < count; ++i) columns[i] = {static_cast<steps::Token>(i), first_position + i, sequence};
  return columns;
}

steps::Model model_reading(const steps::Matrix& inputs) {
  return {.widths = {inputs.row_length}, .steps = {{"embed", steps::Embedding{inputs, 0}}}, .tail = 1};
}

Rig::Rig(steps::Model model, const Opener& open) : model_(std::move(model)), backend_(open(model_)) {
  const steps::Capacity capacity = backend_->capacity();
  const uint32_t pages = divide_up(capacity.context, steps::kPagePositions);
  const uint32_t ring = steps::most_sequence_pages(steps::Pool::windowed, model_.widest_window(), capacity);
  for (uint32_t index = 0; index < pages; ++index) {
    for (uint32_t sequence = 0; sequence < capacity.sequences; ++sequence) {
      backend_->map_page(steps::Pool::whole, sequence, index, (pages - index) * capacity.sequences - 1 - sequence);
      backend_->map_page(steps::Pool::windowed, sequence, index, index % ring * capacity.sequences + sequence);
    }
  }
}

Rows Rig::run(steps::Role role, std::span<const steps::Column> columns, size_t batch) {
  batch =
      std::min<size_t>(batch, role == steps::Role::decode ? steps::kWidestDecode : backend_->capacity().micro_batch);
  Rows rows;
  for (size_t first = 0; first < columns.size(); first += batch) {
    backend_->read_logits(role, columns.subspan(first, std::min(batch, columns.size() - first)), 0,
                          [&](std::span<const float> row) { rows.emplace_back(row.begin(), row.end()); });
  }
  return rows;
}

Rows Rig::expected(std::span<const steps::Column> columns) {
  Rows rows;
  for (const steps::Column& column : columns) {
    Rows values(model_.widths.size());
    for (size_t index = 0; index < model_.steps.size(); ++index) {
      const auto* attention = std::get_if<steps::Attention>(&model_.steps[index].operation);
      const size_t owner = attention == nullptr ? index : attention->cache_of.value_or(index);
      reference::run(model_.steps[index], column, values, caches_[{owner, column.sequence}]);
    }
    rows.push_back(values[model_.steps.back().output()]);
  }
  return rows;
}

}  // namespace clove::test
