// Command-line parsing, in llama.cpp's spelling.
#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace clove::app {

// A mistake in the command line itself: exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A UsageError unless the value of `flag` lies from `lowest` to `highest`.
void require_range(const std::string& flag, double value, double lowest, double highest);

// The flags of one command. Names are a comma list, single-dash long forms included: "-ub,--ubatch-size".
// A name without a dash is a positional argument.
class Flags {
 public:
  explicit Flags(CLI::App& command) : command_(command) {}

  // T is std::string, int, int64_t, float, or a std::vector of std::string or int (a comma list).
  // What `value` holds now is the default.
  template <typename T>
  void add(const std::string& names, T& value, const std::string& help);
  template <typename T>
  void require(const std::string& names, T& value, const std::string& help);
  void choice(const std::string& names, std::string& value, const std::vector<std::string>& allowed,
              const std::string& help);
  void toggle(const std::string& names, bool& value, const std::string& help);

  // Flags that people paste by habit and that change nothing here: they take `min_values` to `max_values` values.
  void ignore(const std::string& names, int min_values, int max_values);

 private:
  CLI::App& command_;
};

// One file of app/ for each.
class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  virtual void run() = 0;
};

struct NamedCommand {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

// Fills in the flags of the command that `words` name, and returns it. Null if help or the version was printed.
Command* parse_command_line(std::span<const NamedCommand> commands, std::vector<std::string> words);

}  // namespace clove::app
