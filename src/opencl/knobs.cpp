#include "opencl/knobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/printable.h"

namespace clove::opencl {
namespace {

std::vector<uint32_t> doubling(uint32_t first, uint32_t last) {
  std::vector<uint32_t> values;
  for (uint32_t value = first; value <= last; value *= 2) values.push_back(value);
  return values;
}

}  // namespace

#define CLOVE_FIELD(name) #name, [](Tuning& tuning) -> uint32_t& { return tuning.name; }

std::span<const Knob> knobs() {
  using enum Workload;
  static const std::vector<Knob> all = {
      {CLOVE_FIELD(largest_group), doubling(32, 1024), decode, true},
      {CLOVE_FIELD(unit_threads), doubling(32, 2048), decode},
      {CLOVE_FIELD(matvec.unit_vectors), {1, 256, 1024, 2048, 4096, 8192}, decode},
      {CLOVE_FIELD(paired_matmul.group), doubling(32, 256), prefill},
      {CLOVE_FIELD(paired_matmul.thread_columns), doubling(2, 16), prefill, true},
      {CLOVE_FIELD(paired_matmul.group_columns), doubling(16, 128), prefill},
      {CLOVE_FIELD(matmul.group), doubling(32, 256), prefill},
      {CLOVE_FIELD(matmul.thread_columns), doubling(2, 16), prefill, true},
      {CLOVE_FIELD(matmul.group_columns), doubling(16, 128), prefill},
      {CLOVE_FIELD(images), {0, 1}, decode},
      {CLOVE_FIELD(wide_sub_groups), {0, 1}, decode},
      {CLOVE_FIELD(attention.unit_threads), doubling(64, 2048), deep_decode},
      {CLOVE_FIELD(attention.group), doubling(64, 512), deep_decode},
      {CLOVE_FIELD(attention.heads), doubling(1, 8), deep_decode},
      {CLOVE_FIELD(matvec.smallest_group), doubling(32, 256), decode},
      {CLOVE_FIELD(matvec.row_parts), doubling(1, 4), decode},
      {CLOVE_FIELD(plain_group), doubling(32, 256), decode},
      {CLOVE_FIELD(replays), {0, 1}, decode},
      {CLOVE_FIELD(paired_matmul.stages), {2, 3}, prefill},
      {CLOVE_FIELD(matmul.stages), {2, 3}, prefill},
      {CLOVE_FIELD(attention.unsplit_values), doubling(4096, 262144), none},
      {CLOVE_FIELD(query_sharers), {1, 2}, none},
      {CLOVE_FIELD(matvec.columns), doubling(1, 4), none},
      {CLOVE_FIELD(decode_flush), doubling(1, 4096), none},
      {CLOVE_FIELD(prefill_flush), doubling(1, 4096), none},
  };
  return all;
}

#undef CLOVE_FIELD

Tuning with_changes(Tuning tuning, std::string_view changes) {
  std::istringstream items{std::string(changes)};
  for (std::string item; std::getline(items, item, ',');) {
    const auto knob = std::ranges::find(knobs(), item.substr(0, item.find('=')), &Knob::name);
    if (knob == knobs().end()) {
      std::vector<std::string_view> names;
      for (const Knob& known : knobs()) names.push_back(known.name);
      fail("the tuning '{}' names nothing: use {}", printable(item), fmt::join(names, ", "));
    }
    const auto value = std::ranges::find(knob->values, item,
                                         [&](uint32_t allowed) { return fmt::format("{}={}", knob->name, allowed); });
    if (value == knob->values.end())
      fail("the tuning '{}' cannot be had: give {} one of {}", printable(item), knob->name,
           fmt::join(knob->values, ", "));
    knob->field(tuning) = *value;
  }
  return tuning;
}

std::string changes_between(const Tuning& from, const Tuning& to) {
  std::vector<std::string> items;
  for (const Knob& knob : knobs()) {
    if (knob.of(from) != knob.of(to)) items.push_back(fmt::format("{}={}", knob.name, knob.of(to)));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

}  // namespace clove::opencl
