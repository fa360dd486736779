#include "convert/pre_tokenizer.h"

#include <array>
#include <optional>
#include <string>

#include "base/printable.h"
#include "convert/vocabulary.h"

namespace clove::convert {
namespace {

struct Known {
  std::string_view name;
  std::string_view splits;            // the patterns applied in turn, a line each
  std::optional<bool> ignore_merges;  // whether a word in the vocabulary is taken whole; unset for either
};

constexpr std::string_view kLlama3Splits =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+)"
    R"(|\s+(?!\S)|\s+)";

// "ByteLevel" stands for that step's built-in pattern, GPT-2's.
constexpr auto kKnown = std::to_array<Known>({
    {"gpt-2", "ByteLevel", false},
    {"smollm", "\\p{N}\nByteLevel", false},
    {"llama-bpe", kLlama3Splits, true},
    {"smaug-bpe", kLlama3Splits, false},
    {"qwen2",
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+)"
     R"(|\s+(?!\S)|\s+)",
     false},
    {"tekken",
     R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
     R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
     R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     true},
    {"gpt-4o",
     R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
     R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
     R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     std::nullopt},
    {"deepseek-coder", "[\\r\\n]\n\\s?\\p{L}+\n\\s?\\p{P}+\n[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+\n\\p{N}", false},
});

[[noreturn]] void refuse_step(std::string_view stage, const Json& step) {
  refuse_tokenizer(fmt::format("an unknown {} step '{}'", stage, printable(step["type"].text())));
}

// Some files spell line ends in a pattern as escapes, and some as themselves.
std::string escape_line_ends(std::string_view pattern) {
  std::string result;
  for (const char letter : pattern) result += letter == '\r' ? "\\r" : letter == '\n' ? "\\n" : std::string(1, letter);
  return result;
}

// The pattern that a step splits on; none for a step that only maps bytes to letters.
std::string split_pattern(const Json& step) {
  const std::string_view type = step["type"].text();
  if (type == "Digits" && step["individual_digits"].flag_or(false)) return "\\p{N}";
  if (type == "ByteLevel" && !step["add_prefix_space"].flag_or(true)) {
    return step["use_regex"].flag_or(true) ? "ByteLevel" : "";
  }
  if (type == "Split" && step["pattern"]["Regex"]) {
    const std::string_view pattern = step["pattern"]["Regex"].text();
    const std::string_view behavior = step["behavior"].text();
    // Dropping what does not match is the same as isolating matches, for the known patterns that match all text.
    const bool drops_nothing = behavior == "Removed" && step["invert"].flag_or(false) && pattern.ends_with("|\\s+");
    if (behavior == "Isolated" || drops_nothing) return escape_line_ends(pattern);
  }
  refuse_step("pre-tokenizer", step);
}

}  // namespace

std::vector<Json> steps_of(const Json& stage, std::string_view list_key) {
  if (!stage) return {};
  return stage["type"].text() == "Sequence" ? stage[list_key].items() : std::vector{stage};
}

std::string_view identify_pre_tokenizer(const Json& tokenizer) {
  // GGUF has no normalizers. NFC leaves nearly all text as it is, and every Qwen file does without it.
  for (const Json& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (step["type"].text() != "NFC") refuse_step("normalizer", step);
  }
  const std::vector<Json> steps = steps_of(tokenizer["pre_tokenizer"], "pretokenizers");
  if (steps.empty() || steps.back()["type"].text() != "ByteLevel") {
    refuse_tokenizer("neither byte fallback nor a final ByteLevel step");
  }
  std::string splits;
  for (const Json& step : steps) {
    const std::string pattern = split_pattern(step);
    if (!pattern.empty()) splits += (splits.empty() ? "" : "\n") + pattern;
  }
  const bool ignore_merges = tokenizer["model"]["ignore_merges"].flag_or(false);
  for (const Known& known : kKnown) {
    if (known.splits == splits && known.ignore_merges.value_or(ignore_merges) == ignore_merges) return known.name;
  }
  refuse_tokenizer(fmt::format("an unknown pre-tokenizer ('{}', ignore_merges {})", printable(splits), ignore_merges));
}

// Older files say it with normalizers, and newer ones with a Metaspace pre-tokenizer.
bool adds_space_prefix(const Json& tokenizer) {
  bool prefix = false;
  bool marks_spaces = false;
  for (const Json& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    const std::string_view type = step["type"].text();
    if (type == "Prepend" && step["prepend"].text() == kSpaceMark) {
      prefix = true;
    } else if (type == "Replace" && step["pattern"]["String"].text_or("") == " " &&
               step["content"].text() == kSpaceMark) {
      marks_spaces = true;
    } else {
      refuse_step("normalizer", step);
    }
  }
  for (const Json& step : steps_of(tokenizer["pre_tokenizer"], "pretokenizers")) {
    if (step["type"].text() != "Metaspace" || step["replacement"].text() != kSpaceMark || step["split"].flag_or(true)) {
      refuse_step("pre-tokenizer", step);
    }
    marks_spaces = true;
    prefix = prefix || step["prepend_scheme"].text_or("always") != "never";
  }
  if (!marks_spaces) refuse_tokenizer("byte fallback without SentencePiece's spaces");
  return prefix;
}

}  // namespace clove::convert
