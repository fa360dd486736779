#include "cpu/weights.h"

#include "base/error.h"
#include "base/parallel.h"
#include "steps/packed_layout.h"

namespace clove::cpu {

void Weights::hold(std::span<const steps::Matrix* const> matrices, uint32_t threads, const Progress& progress) {
  steps::StripTable added;
  std::vector<const steps::Matrix*> missing;
  size_t bytes = 0;
  for (const steps::Matrix* matrix : matrices) {
    if (strips_of(*matrix) != nullptr || !added.try_emplace(matrix->data.data()).second) continue;
    missing.push_back(matrix);
    bytes += steps::packed_bytes(*matrix);
  }
  if (bytes == 0) return;
  bytes = round_up(bytes, kHugePage);
  Pages memory = allocate_pages(bytes);
  if (!memory)
    fail("too little memory for {} MiB of weights: close other programs, or use a smaller model", bytes >> 20);

  std::vector<std::pair<steps::Strips, uint8_t*>> tasks;
  uint8_t* next = memory.get();
  for (const steps::Matrix* matrix : missing) {
    for (const steps::Strips& strips : steps::cut_into_strips(*matrix, 0, steps::strip_count(*matrix))) {
      tasks.emplace_back(strips, next);
      steps::note_strips(added, strips, next);
      next += strips.bytes();
    }
  }
  parallel_for(tasks.size(), threads, [&](size_t i) { tasks[i].first.pack(model_, tasks[i].second); }, progress);
  strips_.merge(added);
  memory_.push_back(std::move(memory));
  bytes_ += bytes;
}

const uint8_t* const* Weights::strips_of(const steps::Matrix& matrix) const {
  const auto found = strips_.find(matrix.data.data());
  return found == strips_.end() ? nullptr : found->second.data();
}

}  // namespace clove::cpu
