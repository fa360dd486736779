// What the commands show on standard error, and Ctrl-C.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "base/callbacks.h"

namespace clove::app {

class Interrupted : public std::exception {};

// After this, a first Ctrl-C is only noted, so that partial files get removed; a second one ends the process.
void catch_interrupts();
void throw_if_interrupted();

void print_note(std::string_view line);
void print_error(std::string_view message);

// Prints notices, and details too if `verbose`.
Log terminal_log(bool verbose);

// Flushes standard output. An Error if any of it could not be written.
void flush_results();

// A Progress that draws a bar if standard error is a terminal, and throws Interrupted after Ctrl-C.
// The bar goes when the job is done or the next line is printed.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  void operator()(uint64_t done, uint64_t total);

 private:
  std::string label_;
  std::chrono::steady_clock::time_point drawn_ = std::chrono::steady_clock::now();
};

}  // namespace clove::app
