#include "flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace clove::app {
namespace {

bool is_single_dash_long(const std::string& word) { return word.size() > 2 && word[0] == '-' && word[1] != '-'; }

// CLI11 has no single-dash long flags, so "-ub" is declared and parsed as "--ub".
std::string declared_names(const std::string& names) {
  std::vector<std::string> parts = CLI::detail::split(names, ',');
  for (std::string& part : parts) {
    if (is_single_dash_long(part)) part = fmt::format("-{}", part);
  }
  return CLI::detail::join(parts, ",");
}

// Respells the flags among `words`. Their values stay as they are, even those that look like flags.
std::vector<std::string> respell(const CLI::App& command, const std::vector<std::string>& words) {
  std::vector<std::string> respelled;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = is_single_dash_long(words[i]) ? fmt::format("-{}", words[i]) : words[i];
    const CLI::Option* option = word.starts_with('-') ? command.get_option_no_throw(word) : nullptr;
    if (option == nullptr && is_single_dash_long(words[i])) {
      throw UsageError("unknown flag " + words[i] + ": see clove " + command.get_name() + " --help");
    }
    respelled.push_back(word);
    if (option != nullptr && option->get_items_expected_min() > 0 && i + 1 < words.size()) {
      respelled.push_back(words[++i]);
    }
  }
  return respelled;
}

template <typename T>
CLI::Option* add_option(CLI::App& command, const std::string& names, T& value, const std::string& help) {
  CLI::Option* option = command.add_option(declared_names(names), value, help);
  if constexpr (std::is_same_v<T, std::vector<int>> || std::is_same_v<T, std::vector<std::string>>) {
    return option->delimiter(',')->allow_extra_args(false);
  } else {
    return option->take_last();
  }
}

}  // namespace

void require_range(const std::string& flag, double value, double lowest, double highest) {
  if (value >= lowest && value <= highest) return;
  throw UsageError(fmt::format("{} is {:.7g}: give a number from {} to {}", flag, value, lowest, highest));
}

template <typename T>
void Flags::add(const std::string& names, T& value, const std::string& help) {
  add_option(command_, names, value, help)->capture_default_str();
}

template <typename T>
void Flags::require(const std::string& names, T& value, const std::string& help) {
  add_option(command_, names, value, help)->required();
}

template void Flags::add(const std::string&, std::string&, const std::string&);
template void Flags::add(const std::string&, int&, const std::string&);
template void Flags::add(const std::string&, int64_t&, const std::string&);
template void Flags::add(const std::string&, float&, const std::string&);
template void Flags::add(const std::string&, std::vector<int>&, const std::string&);
template void Flags::add(const std::string&, std::vector<std::string>&, const std::string&);
template void Flags::require(const std::string&, std::string&, const std::string&);
template void Flags::require(const std::string&, std::vector<int>&, const std::string&);

void Flags::choice(const std::string& names, std::string& value, const std::vector<std::string>& allowed,
                   const std::string& help) {
  add_option(command_, names, value, help)->capture_default_str()->check(CLI::IsMember(allowed));
}

void Flags::toggle(const std::string& names, bool& value, const std::string& help) {
  command_.add_flag(declared_names(names), value, help);
}

void Flags::ignore(const std::string& names, int min_values, int max_values) {
  const std::string declared = declared_names(names);
  CLI::Option* option = max_values == 0 ? command_.add_flag(declared) : command_.add_option(declared);
  option->expected(min_values, max_values)->take_last()->group("");
}

Command* parse_command_line(std::span<const NamedCommand> commands, std::vector<std::string> words) {
  CLI::App app("Runs GGUF language models on OpenCL devices.", "clove");
  app.set_version_flag("--version", "clove " CLOVE_VERSION);
  Command* chosen = nullptr;
  for (const NamedCommand& entry : commands) {
    CLI::App& command = *app.add_subcommand(entry.name, entry.summary);
    Flags flags(command);
    entry.command->declare(flags);
    if (chosen == nullptr && !words.empty() && words.front() == entry.name) {
      chosen = entry.command.get();
      words = respell(command, words);
    }
  }
  const std::string help = chosen == nullptr ? "clove --help" : "clove " + words.front() + " --help";
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + ": see " + help);
  }
  if (chosen == nullptr) throw UsageError("no command was given: see " + help);
  return chosen;
}

}  // namespace clove::app
