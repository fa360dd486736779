#include "engine/sequence.h"

#include <algorithm>

#include "base/error.h"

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

Sequence::Sequence(Engine& engine, const steps::Sampling& sampling)
    : engine_(engine),
      backend_(engine.backend()),
      window_(engine.model().widest_window()),
      whole_pages_(backend_, steps::Pool::whole, engine.whole_pages_),
      windowed_pages_(backend_, steps::Pool::windowed, engine.windowed_pages_) {
  if (engine.sequences_.in_use() == backend_.capacity().sequences) fail("all sequences are in use: end one first");
  id_ = engine.sequences_.take();
  try {
    backend_.set_sampling(id_, sampling);
  } catch (...) {
    engine.sequences_.give_back(id_);
    throw;
  }
}

Sequence::~Sequence() { engine_.sequences_.give_back(id_); }

uint32_t Sequence::window_start(uint32_t position) const { return position + 1 - std::min(position + 1, window_); }

void Sequence::release_passed_pages() {
  const uint32_t recent = window_start(size_ - std::min(size_, steps::kWidestDecode));
  windowed_pages_.release(0, std::min(window_start(checkpoint_), recent));
  windowed_pages_.release(checkpoint_, recent);
}

void Sequence::checkpoint() { checkpoint_ = size_; }

void Sequence::truncate(uint32_t size) {
  size_ = std::min(size_, size);
  if (checkpoint_ > size_) checkpoint_ = 0;
  if (!windowed_pages_.covers(window_start(size_), size_)) size_ = checkpoint_;
  whole_pages_.release_from(size_);
  windowed_pages_.release_from(size_);
}

void Sequence::reserve(size_t count) {
  require_context(size_ + count, backend_.capacity().context);
  whole_pages_.cover(id_, size_, size_ + count);
}

void Sequence::extend(size_t count) {
  reserve(count);
  if (window_ == 0) return;
  release_passed_pages();
  windowed_pages_.cover(id_, size_, size_ + count);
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
  reserve(prompt_size);
  for (size_t done = 0, count = 0; done < prompt_size; done += count) {
    count = batch_size(size_ + done, prompt_size - done);
    backend_.prepare(role_of(count), count, size_ + done, progress);
  }
  backend_.prepare(Role::decode, 1, size_ + prompt_size, progress);
}

Tokens Sequence::absorb_before(Tokens prompt, size_t index, const Progress& progress) {
  reserve(prompt.size());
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
