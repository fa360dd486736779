#include "terminal.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/system.h"

namespace clove::app {
namespace {

std::atomic<bool> interrupted = false;  // Windows sets it from another thread
bool bar_is_drawn = false;

void note_interrupt(int signal) {
  interrupted = true;
  static_cast<void>(std::signal(signal, SIG_DFL));
}

void erase_bar() {
  if (std::exchange(bar_is_drawn, false)) fmt::print(stderr, "\r\033[K");
}

}  // namespace

void catch_interrupts() {
  static_cast<void>(std::signal(SIGINT, note_interrupt));
  static_cast<void>(std::signal(SIGTERM, note_interrupt));
}

void throw_if_interrupted() {
  if (interrupted) throw Interrupted();
}

void print_note(std::string_view line) {
  erase_bar();
  fmt::print(stderr, "{}\n", line);
}

void print_error(std::string_view message) { print_note(fmt::format("clove: {}", message)); }

Log terminal_log(bool verbose) {
  return [verbose](LogLevel level, std::string_view line) {
    if (verbose || level == LogLevel::notice) print_note(line);
  };
}

void flush_results() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail("cannot write to standard output: check that its disk has room");
  }
}

void ProgressBar::operator()(uint64_t done, uint64_t total) {
  constexpr int kWidth = 30;
  constexpr std::chrono::milliseconds kRedraw(100);
  throw_if_interrupted();
  if (done >= total) return erase_bar();
  const auto now = std::chrono::steady_clock::now();
  if (now - drawn_ < kRedraw || !errors_go_to_terminal()) return;
  drawn_ = now;
  bar_is_drawn = true;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  const std::string filled(static_cast<size_t>(share * kWidth), '#');
  fmt::print(stderr, "\r{:.40} [{:<{}}] {:3.0f}%\033[K", label_, filled, kWidth, 100 * share);
}

}  // namespace clove::app
