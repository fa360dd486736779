// Knows which side holds the newest copy of each value and each page of the cache, and copies them when they are
// needed.
#pragma once

#include <memory>

#include "placement/placement.h"
#include "steps/page_tables.h"
#include "steps/processor.h"

namespace clove::placement {

// Either may be null, if nothing is placed on it.
using Processors = BySide<std::unique_ptr<steps::Processor>>;

class Handover {
 public:
  Handover(const steps::Model& model, const Processors& processors)
      : model_(model),
        processors_(processors),
        values_(model.widths.size(), {true, true}),
        pages_(model.steps.size()) {}

  void map_page(steps::Pool pool, uint32_t sequence, uint32_t index, uint32_t page);

  void note_written(Side side, steps::Value value) { values_[value] = only(side); }
  void bring(Side side, steps::Value value, size_t columns);

  // A batch's later columns stay where they are at keep_batch(), whatever is done with its first ones. From there,
  // move_to_front() makes `count` of them the value.
  void keep_batch() { kept_ = values_; }
  void move_to_front(steps::Value value, size_t first, size_t count);

  // One column, without its padding. It lasts until the next call.
  std::span<const float> read(steps::Value value, size_t column);

  // Before `side` runs this attention step. With `may_lack`, the other side may have written pages that it sees.
  void ready_cache(Side side, size_t step, bool may_lack, std::span<const steps::Column> columns);

 private:
  using Holders = BySide<bool>;

  static Holders only(Side side) { return {side == Side::gpu, side == Side::cpu}; }
  Holders& holders_of(size_t owner, uint32_t page);

  const steps::Model& model_;
  const Processors& processors_;
  steps::PageTables tables_;
  std::vector<Holders> values_;
  std::vector<Holders> kept_;
  std::vector<std::vector<Holders>> pages_;  // [step][page]
  std::vector<float> floats_;
  std::vector<uint8_t> bytes_;
};

}  // namespace clove::placement
