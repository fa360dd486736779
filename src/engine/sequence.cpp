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

void Sequence::release_passed_pages() {
  const uint32_t recent = steps::window_start(window_, size() - std::min(size(), steps::kWidestDecode));
  windowed_pages_.release(0, std::min(steps::window_start(window_, checkpoint_), recent));
  windowed_pages_.release(checkpoint_, recent);
}

void Sequence::checkpoint() { checkpoint_ = size(); }

void Sequence::truncate(uint32_t wanted) {
  uint32_t kept = std::min(size(), wanted);
  if (checkpoint_ > kept) checkpoint_ = 0;
  if (window_ != 0 && !windowed_pages_.covers(steps::window_start(window_, kept), kept)) kept = checkpoint_;
  tokens_.resize(kept);
  whole_pages_.release_from(kept);
  windowed_pages_.release_from(kept);
}

void Sequence::reserve(size_t count) {
  require_context(size() + count, backend_.capacity().context);
  whole_pages_.cover(id_, size(), size() + count);
}

void Sequence::extend(size_t count) {
  reserve(count);
  if (window_ == 0) return;
  release_passed_pages();
  windowed_pages_.cover(id_, size(), size() + count);
}

std::vector<steps::Column> Sequence::append(Tokens tokens) {
  extend(tokens.size());
  std::vector<steps::Column> columns;
  for (const Token token : tokens) {
    columns.push_back({token, size(), id_});
    tokens_.push_back(token);
  }
  return columns;
}

size_t Sequence::batch_size(size_t position, size_t remaining) const {
  const size_t micro_batch = backend_.capacity().micro_batch;
  return std::min(remaining, micro_batch - position % micro_batch);
}

void Sequence::prepare(size_t prompt_size, const Progress& progress) {
  reserve(prompt_size);
  for (size_t done = 0, count = 0; done < prompt_size; done += count) {
    count = batch_size(size() + done, prompt_size - done);
    backend_.prepare(role_of(count), count, size() + done, progress);
  }
}

Tokens Sequence::absorb_before(Tokens prompt, size_t index, const Progress& progress) {
  reserve(prompt.size());
  size_t done = 0;
  while (done < prompt.size()) {
    const size_t count = batch_size(size(), prompt.size() - done);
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
    const size_t count = batch_size(size(), rest.size());
    backend_.read_logits(role_of(count), append(rest.first(count)), skipped, read);
    rest = rest.subspan(count);
  }
}

bool Sequence::queue_ahead(Drafter* drafter) {
  if (drafter != nullptr && drafter->expects_to_draft(tokens_)) return false;
  extend(1);
  return backend_.pick_again();
}

std::vector<Token> Sequence::queue_reply(Token picked, size_t most, Drafter* drafter, Clock& clock) {
  std::vector<Token> draft;
  if (drafter != nullptr) {
    tokens_.push_back(picked);
    draft = drafter->draft(tokens_, std::min(most, kLongestDraft));
    tokens_.pop_back();
    clock.lap();
  }
  std::vector<Token> batch = {picked};
  batch.append_range(draft);
  backend_.pick_each(append(batch));
  return draft;
}

bool Sequence::deliver(Tokens picks, size_t drafted, const TokenReader& read) {
  const uint32_t before_draft = size() - drafted;
  for (size_t i = 0; i < picks.size(); ++i) {
    if (read(checked(picks[i]))) continue;
    backend_.finish();
    truncate(before_draft + i);
    return false;
  }
  if (picks.size() <= drafted) truncate(before_draft + picks.size() - 1);
  return true;
}

Stop Sequence::generate(Tokens prompt, size_t limit, const TokenReader& read, const Progress& progress,
                        Drafter* drafter) {
  if (prompt.empty()) fail("the prompt is empty: give some text to continue");
  if (limit == 0) {
    absorb(prompt, progress);
    return Stop::limit;
  }
  backend_.finish();  // an exception may have left picks behind
  reserve(prompt.size());
  const auto reply_is_ready = [&, position = size() + prompt.size()] { return backend_.prepare_aside(1, position); };
  if (limit > 1) reply_is_ready();  // its kernels are built while the prompt is read
  const Tokens last = absorb_before(prompt, prompt.size() - 1, progress);
  backend_.pick(role_of(last.size()), append(last));
  if (drafter != nullptr) drafter->start(tokens_, progress);

  // The reply's last token is picked when the sequence has this size.
  const size_t room = backend_.capacity().context - size();
  const size_t end = size() + std::min(limit - 1, room);
  std::vector<Token> draft;
  Clock clock;
  for (bool first = true;; first = false) {
    const bool queued = draft.empty() && size() < end && (!first || reply_is_ready()) && queue_ahead(drafter);
    const Tokens picks = backend_.take_picks();
    const size_t accepted = std::ranges::mismatch(draft, picks).in1 - draft.begin();
    if (first) progress(prompt.size(), prompt.size());
    if (!first && drafter != nullptr) drafter->note_batch(draft.size(), accepted, clock.lap());
    if (!deliver(picks.first(accepted + 1), draft.size(), read)) return Stop::asked;
    if (size() == end) return limit - 1 <= room ? Stop::limit : Stop::context_full;
    if (first && !queued) backend_.prepare(Role::decode, 1, size(), progress);
    clock.lap();
    if (queued) {
      tokens_.push_back(picks.front());
    } else {
      draft = queue_reply(picks[accepted], end - size() - 1, drafter, clock);
    }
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
