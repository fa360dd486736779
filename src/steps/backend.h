// What runs a model's steps.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/callbacks.h"
#include "base/numbers.h"

namespace clove::steps {

using Token = int32_t;

inline constexpr uint32_t kPagePositions = 64;  // of a page of the KV cache
inline constexpr uint32_t kWidestDecode = 16;
inline constexpr size_t kMostBannedTokens = 64;
inline constexpr Token kNoToken = -1;  // picked where the logits are not finite

// Steps with a window have pages of their own, which a sequence gives back as it passes them.
enum class Pool { whole, windowed };

// One token of a batch.
struct Column {
  Token token = 0;
  uint32_t position = 0;
  uint32_t sequence = 0;

  [[nodiscard]] bool follows(const Column& other) const {
    return sequence == other.sequence && position == other.position + 1;
  }
};

enum class Role {
  // Up to kWidestDecode columns of any sequences. A column's bits do not depend on the others.
  decode,
  // Up to Capacity::micro_batch columns, at consecutive positions of one sequence.
  prefill,
};

// Applied in this order, with llama.cpp's defaults. Tokens that tie at a cut-off all stay.
struct Sampling {
  std::vector<Token> banned;
  uint32_t penalty_window = 64;  // the last tokens, prompt included, that the penalties count
  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  uint32_t top_k = 40;  // 0 for all
  float top_p = 0.95F;
  float min_p = 0.05F;
  float temperature = 0.8F;  // 0 picks the likeliest token
  uint32_t seed = 0;         // with the position, it decides the draw

  [[nodiscard]] bool penalizes() const {
    return repeat_penalty != 1 || frequency_penalty != 0 || presence_penalty != 0;
  }
};

struct Capacity {
  uint32_t sequences = 1;
  uint32_t context = 0;      // positions of a sequence
  uint32_t micro_batch = 0;  // 0 asks for what suits the device
  uint32_t logit_rows = 32;  // of a prompt that are made at a time, since all would outweigh every other buffer
};

// Of the windowed pool, a sequence holds the pages of a batch, and of the window and a draft's length before it, and as
// many as that again for a checkpoint.
inline uint32_t most_sequence_pages(Pool pool, uint32_t widest_window, const Capacity& capacity) {
  const uint32_t all = divide_up(capacity.context, kPagePositions);
  const uint32_t positions = 2 * (widest_window + kWidestDecode) + std::max(capacity.micro_batch, kWidestDecode);
  return pool == Pool::whole ? all : std::min(all, positions / kPagePositions + 4);
}

// The work of all steps of one name.
struct StepTime {
  std::string name;
  uint64_t launches = 0;
  double seconds = 0;
  double bytes = 0;
  double operations = 0;
};

using LogitsReader = std::function<void(std::span<const float> row)>;

// The calls that take a batch queue it and may return before it has run. Batches run in order.
class Backend {
 public:
  virtual ~Backend() = default;

  // What runs where, in one line.
  [[nodiscard]] virtual std::string device_name() const = 0;
  [[nodiscard]] virtual uint64_t memory_in_use() const = 0;

  // What was asked for at load, or less where the device allows no more.
  [[nodiscard]] virtual Capacity capacity() const = 0;

  // Builds what pick() needs for such a batch, so that the first one does not wait for it.
  virtual void prepare(Role role, uint32_t columns, uint32_t position, const Progress& progress) = 0;

  // Builds all that any batch can need, at any position.
  virtual void prepare_all(const Progress& progress) = 0;

  // Whether pick_each() can take such a batch without waiting for a compiler. If not, that starts in the background.
  virtual bool prepare_aside(uint32_t columns, uint32_t position) = 0;

  // For later batches, keeps positions from index * kPagePositions of `sequence` in `page`. The pool grows to hold it.
  virtual void map_page(Pool pool, uint32_t sequence, uint32_t index, uint32_t page) = 0;
  virtual void set_sampling(uint32_t sequence, const Sampling& sampling) = 0;

  // Only fills the cache.
  virtual void absorb(Role role, std::span<const Column> columns) = 0;

  // Gives the logits of columns[first_wanted] and all after it, in order, before it returns.
  virtual void read_logits(Role role, std::span<const Column> columns, size_t first_wanted,
                           const LogitsReader& read) = 0;

  // Picks the next token of each column of a decode batch.
  virtual void pick_each(std::span<const Column> columns) = 0;

  // Picks the token that follows the last column.
  virtual void pick(Role role, std::span<const Column> columns) = 0;

  // After picks for one column, and before they are taken: decodes the token just picked, and picks again. Where that
  // would have to wait for the token, it does nothing and returns false.
  virtual bool pick_again() = 0;

  // Waits for the oldest picks not yet taken. At most two batches of picks wait at a time.
  virtual std::span<const Token> take_picks() = 0;

  // Waits for all queued work, and drops the picks not yet taken.
  virtual void finish() = 0;

  // The times since the last call, if the backend was opened to measure them.
  virtual std::vector<StepTime> take_step_times() = 0;
};

}  // namespace clove::steps
