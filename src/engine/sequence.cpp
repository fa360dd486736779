#include "engine/sequence.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"

namespace clove::engine {
namespace {

using steps::Role;

Role role_of(size_t batch_size) { return batch_size <= steps::kWidestDecode ? Role::decode : Role::prefill; }

Token checked(Token picked) {
  if (picked == steps::kNoToken) {
    fail(
        "the model's logits are not finite: its weights may be damaged, so download it again, or try --features "
        "baseline");
  }
  return picked;
}

}  // namespace

Sequence::Sequence(Engine& engine, const steps::Sampling& sampling) : engine_(engine), backend_(engine.backend()) {
  if (engine.sequences_.in_use() == backend_.capacity().sequences) fail("all sequences are in use: end one first");
  id_ = engine.sequences_.take();
  try {
    backend_.set_sampling(id_, sampling);
  } catch (...) {
    engine.sequences_.give_back(id_);
    throw;
  }
}

Sequence::~Sequence() {
  truncate(0);
  engine_.sequences_.give_back(id_);
}

void Sequence::truncate(uint32_t size) {
  size_ = std::min(size_, size);
  for (; pages_.size() > divide_up(size_, steps::kPagePositions); pages_.pop_back())
    engine_.pages_.give_back(pages_.back());
}

void Sequence::extend(size_t count) {
  require_context(size_ + count, backend_.capacity().context);
  while (pages_.size() * steps::kPagePositions < size_ + count) {
    pages_.push_back(engine_.pages_.take());
    backend_.map_page(id_, pages_.size() - 1, pages_.back());
  }
}

std::vector<steps::Column> Sequence::append(Tokens tokens) {
  extend(tokens.size());
  std::vector<steps::Column> columns;
  for (const Token token : tokens) columns.push_back({token, size_++, id_});
  return columns;
}

size_t Sequence::batch_size(size_t position, size_t remaining) const {
  const size_t micro_batch = backend_.capacity().micro_batch;
  return std::min(remaining, micro_batch - position % micro_batch);
}

void Sequence::prepare(size_t prompt_size, const Progress& progress) {
  extend(prompt_size);
  for (size_t done = 0, count = 0; done < prompt_size; done += count) {
    count = batch_size(size_ + done, prompt_size - done);
    backend_.prepare(role_of(count), count, progress);
  }
  backend_.prepare(Role::decode, 1, progress);
}

Tokens Sequence::absorb_before(Tokens prompt, size_t index, const Progress& progress) {
  extend(prompt.size());
  size_t done = 0;
  while (done < prompt.size()) {
    const size_t count = batch_size(size_, prompt.size() - done);
    if (done + count > index) break;
    backend_.absorb(role_of(count), append(prompt.subspan(done, count)));
    progress(done, prompt.size());
    done += count;
  }
  return prompt.subspan(done);
}

void Sequence::absorb(Tokens prompt, const Progress& progress) {
  absorb_before(prompt, prompt.size(), progress);
  backend_.finish();
  progress(prompt.size(), prompt.size());
}

void Sequence::read_logits(Tokens prompt, size_t first_wanted, const steps::LogitsReader& read) {
  Tokens rest = absorb_before(prompt, first_wanted, ignore_progress);
  for (size_t skipped = first_wanted - (prompt.size() - rest.size()); !rest.empty(); skipped = 0) {
    const size_t count = batch_size(size_, rest.size());
    backend_.read_logits(role_of(count), append(rest.first(count)), skipped, read);
    rest = rest.subspan(count);
  }
}

Stop Sequence::generate(Tokens prompt, size_t limit, const TokenReader& read, const Progress& progress) {
  if (prompt.empty()) fail("the prompt is empty: give some text to continue");
  if (limit == 0) {
    absorb(prompt, progress);
    return Stop::limit;
  }
  backend_.finish();  // an exception may have left picks behind
  const Tokens last = absorb_before(prompt, prompt.size() - 1, progress);
  backend_.pick(role_of(last.size()), append(last));

  // Each token's successor is queued before the token is read, so the device never waits for the host.
  for (size_t count = 1;; ++count) {
    const bool goes_on = count < limit && size_ < backend_.capacity().context;
    if (goes_on) {
      extend(1);
      backend_.pick_again();
    }
    const Token token = checked(backend_.take_picks().front());
    if (count == 1) progress(prompt.size(), prompt.size());
    if (!read(token)) {
      backend_.finish();
      truncate(size_);
      return Stop::asked;
    }
    if (!goes_on) return count == limit ? Stop::limit : Stop::context_full;
    ++size_;
  }
}

std::vector<Token> Sequence::verify(Tokens draft) {
  backend_.finish();
  backend_.pick_each(append(draft));
  std::vector<Token> picks;
  for (const Token token : backend_.take_picks()) picks.push_back(checked(token));
  return picks;
}

}  // namespace clove::engine
