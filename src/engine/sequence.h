// One run of tokens in the cache: prompts go in, and tokens or logits come out.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "engine/drafter.h"
#include "engine/engine.h"
#include "engine/held_pages.h"

namespace clove::engine {

enum class Stop { asked, limit, context_full };

// Takes each generated token, and says whether to go on.
using TokenReader = std::function<bool(Token)>;

// A prompt is cut into batches at fixed positions, so its bits depend on nothing but itself and the settings.
// After an exception, truncate() gives the sequence a known length again.
class Sequence {
 public:
  explicit Sequence(Engine& engine, const steps::Sampling& sampling = {.temperature = 0});
  ~Sequence();
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(tokens_.size()); }
  [[nodiscard]] Tokens tokens() const { return tokens_; }

  // Keeps all that it takes to truncate to the present size, in the place of the last checkpoint.
  void checkpoint();

  // Layers with a window forget what they have passed. So past the last kWidestDecode tokens, a sequence may have to
  // fall back to its checkpoint or to nothing: size() tells.
  void truncate(uint32_t wanted);

  // Builds and allocates all that generate() needs for its first token after a next prompt of this length.
  void prepare(size_t prompt_size, const Progress& progress);

  // Adds a prompt whose output nobody needs.
  void absorb(Tokens prompt, const Progress& progress);

  // Adds a prompt, and gives the logits of prompt[first_wanted] and all after it.
  void read_logits(Tokens prompt, size_t first_wanted, const steps::LogitsReader& read);

  // Adds a prompt, and generates up to `limit` tokens. All but the last of them join the sequence.
  Stop generate(Tokens prompt, size_t limit, const TokenReader& read, const Progress& progress,
                Drafter* drafter = nullptr);

  // Adds up to kWidestDecode tokens in one batch, and returns the token picked after each.
  std::vector<Token> verify(Tokens draft);

 private:
  // Makes room for `count` more tokens in the layers that keep them all.
  void reserve(size_t count);

  // Makes room for one batch in all layers.
  void extend(size_t count);

  void release_passed_pages();

  std::vector<steps::Column> append(Tokens tokens);

  // Tries to queue the batch of the next token before that is read, so that the device never waits for the host.
  bool queue_ahead(Drafter* drafter);

  // Adds a picked token and a draft of up to `most` after it, in one batch. It returns the draft, and starts
  // `clock` as the batch does.
  std::vector<Token> queue_reply(Token picked, size_t most, Drafter* drafter, Clock& clock);

  // Gives `read` the picks that hold, and drops the rest of the draft. It returns whether to go on.
  bool deliver(Tokens picks, size_t drafted, const TokenReader& read);

  // The first batch of `remaining` tokens that start at `position`.
  [[nodiscard]] size_t batch_size(size_t position, size_t remaining) const;

  // Absorbs batches until the next would hold prompt[index], and returns the rest.
  Tokens absorb_before(Tokens prompt, size_t index, const Progress& progress);

  Engine& engine_;
  steps::Backend& backend_;
  uint32_t id_ = 0;
  std::vector<Token> tokens_;
  uint32_t checkpoint_ = 0;
  uint32_t window_;
  HeldPages whole_pages_;
  HeldPages windowed_pages_;
};

}  // namespace clove::engine
