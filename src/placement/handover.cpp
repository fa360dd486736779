#include "placement/handover.h"

#include "steps/cache_layout.h"

namespace clove::placement {

using steps::kPagePositions;

Handover::Holders& Handover::holders_of(size_t owner, uint32_t page) {
  if (page >= pages_[owner].size()) pages_[owner].resize(page + 1, {true, true});
  return pages_[owner][page];
}

void Handover::map_page(steps::Pool pool, uint32_t sequence, uint32_t index, uint32_t page) {
  for (const Side side : kSides) {
    if (processors_[side]) processors_[side]->map_page(pool, sequence, index, page);
  }
  tables_.map(pool, sequence, index, page);
}

void Handover::bring(Side side, steps::Value value, size_t columns) {
  if (values_[value][side]) return;
  floats_.resize(columns * steps::padded_width(model_.widths[value]));
  processors_[other(side)]->read_value(value, 0, floats_);
  processors_[side]->write_value(value, floats_);
  values_[value][side] = true;
}

void Handover::move_to_front(steps::Value value, size_t first, size_t count) {
  values_[value] = kept_[value];
  for (const Side side : kSides) {
    if (values_[value][side]) processors_[side]->move_value(value, first, count);
  }
}

std::span<const float> Handover::read(steps::Value value, size_t column) {
  floats_.resize(steps::padded_width(model_.widths[value]));
  processors_[values_[value].cpu ? Side::cpu : Side::gpu]->read_value(value, column, floats_);
  return std::span(floats_).first(model_.widths[value]);
}

void Handover::ready_cache(Side side, size_t step, bool may_lack, std::span<const steps::Column> columns) {
  const auto& attention = std::get<steps::Attention>(model_.steps[step].operation);
  const size_t owner = attention.cache_of.value_or(step);
  for (size_t i = 0; i < columns.size(); ++i) {
    const steps::Column& column = columns[i];
    const bool follows = i > 0 && column.follows(columns[i - 1]);
    const bool starts_page = column.position % kPagePositions == 0;
    if (follows && !starts_page) continue;
    const uint32_t own = column.position / kPagePositions;
    for (uint32_t index = may_lack && !follows ? attention.window_start(column.position) / kPagePositions : own;
         index <= own; ++index) {
      const uint32_t page = tables_.page(attention, column.sequence, index);
      Holders& holders = holders_of(owner, page);
      const bool written = index == own && !attention.cache_of;
      if (!holders[side] && !(written && starts_page)) {
        bytes_.resize(kPagePositions * steps::position_bytes(attention));
        processors_[other(side)]->read_page(owner, page, bytes_);
        processors_[side]->write_page(owner, page, bytes_);
        holders[side] = true;
      }
      if (written) holders = only(side);
    }
  }
}

}  // namespace clove::placement
