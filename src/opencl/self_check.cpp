#include "opencl/self_check.h"

#include <fmt/format.h>

#include <bit>

namespace clove::opencl {
namespace {

// Raised when the trials or their tolerances change, so that old verdicts lapse.
constexpr int kTrialsVersion = 1;
constexpr uint32_t kAmpleContext = 8192;
constexpr std::string_view kRight = "right";

std::string key_of(const Subject& subject) {
  std::string identities = std::to_string(kTrialsVersion);
  for (const Launch& launch : subject.launches_of(subject.step)) {
    identities += subject.programs.at(launch.program).identity;
    // A library's program takes as arguments what Clove's have as constants.
    if (launch.program.maker != Maker::clove)
      identities += fmt::format(" {}", fmt::join(launch.grid({subject.columns}), " "));
  }
  // A short context keeps the trial of attention shallow, so its verdict does not hold for a longer one.
  const std::vector<steps::Step>& steps = subject.resident.model.steps;
  if (subject.step < steps.size() && std::holds_alternative<steps::Attention>(steps[subject.step].operation))
    identities += fmt::format(" {}", std::bit_width(std::min(subject.context, kAmpleContext)));
  return digest(identities);
}

Verdict try_subject(const Subject& subject) {
  const std::vector<steps::Step>& steps = subject.resident.model.steps;
  if (subject.step == steps.size()) return try_sampling(subject);
  return std::visit([&](const auto& step) { return try_step(subject, step); }, steps[subject.step].operation);
}

}  // namespace

Verdict SelfCheck::run_trial(const Subject& subject, const std::string& key) {
  const auto attempt = store_.attempt(key);
  try {
    Verdict verdict = try_subject(subject);
    store_.forget_deaths(key);
    if (verdict.conclusive)
      store_.keep(
          {.kind = kVerdict, .key = key, .content = verdict.fault.empty() ? std::string(kRight) : verdict.fault});
    return verdict;
  } catch (const LaunchFailure& failure) {
    store_.note_death(key);
    subject.resident.device.finish();
    return {fmt::format("do not run ({})", failure.what())};
  }
}

Checked SelfCheck::check(const Subject& subject) {
  const std::string key = key_of(subject);
  if (const auto known = verdicts_.find(key); known != verdicts_.end()) return {known->second};
  // A pack must hold the programs that trials need besides, so it runs them all.
  const bool remembers = !store_.settings().retries && !store_.settings().records;
  const std::optional<Entry> kept = remembers ? store_.cached(kVerdict, key).entry : std::nullopt;
  if (kept) return {verdicts_[key] = {kept->content == kRight ? "" : kept->content}};
  if (store_.deaths(key).rule_out) return {verdicts_[key] = {"failed to run in an earlier process"}, true};
  return {verdicts_[key] = run_trial(subject, key), true};
}

}  // namespace clove::opencl
