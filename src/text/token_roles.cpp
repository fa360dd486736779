#include "text/token_roles.h"

#include <array>
#include <set>
#include <string_view>

namespace clove::text {
namespace {

// clang-format off
constexpr std::array kEndSpellings = {
    "</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "[e~[",  // of a text
    "<|im_end|>", "<|eot_id|>", "<|end|>", "<|return|>", "<|flush|>", "<end_of_turn>", "<turn|>",  // of a turn
    "<end_of_utterance>", "<EOT>", "_<EOT>", "[EOT]",
    "<|eom_id|>", "<|call|>", "<|calls|>", "<|tool_response>",  // before a tool answers
};
// clang-format on

// The parts of a Harmony reply. They are printed, so that the reply can be parsed.
constexpr std::array kPrintedSpellings = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"};

// A marker of fill-in-the-middle prompts.
struct InfillRole {
  std::vector<std::string_view> keys;
  std::vector<std::string_view> spellings;  // for a file with none of the keys
  bool ends = false;
};

std::vector<InfillRole> infill_roles() {
  return {
      {{"fim_pre", "prefix"},
       {"<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>", "<|code_prefix|>",
        "<|prefix|>"}},
      {{"fim_suf", "suffix"},
       {"<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>", "<|code_suffix|>",
        "<|suffix|>"}},
      {{"fim_mid", "middle"},
       {"<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>", "<|code_middle|>",
        "<|middle|>"}},
      {{"fim_pad"}, {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"}, true},
      {{"fim_rep"}, {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"}, true},
      {{"fim_sep"}, {"<|file_sep|>"}, true},
  };
}

// The token of this spelling, if there is one, is of `kind` from now on.
std::optional<Token> mark(Vocabulary& vocabulary, std::string_view spelling, TokenKind kind) {
  const std::optional token = vocabulary.find(spelling);
  if (token) vocabulary.set_kind(*token, kind);
  return token;
}

std::optional<Token> assign(const InfillRole& role, const gguf::Metadata& metadata, Vocabulary& vocabulary) {
  for (const std::string_view key : role.keys) {
    if (const std::optional token = vocabulary.named_token(metadata, key)) return token;
  }
  for (const std::string_view spelling : role.spellings) {
    if (const std::optional token = mark(vocabulary, spelling, TokenKind::control)) return token;
  }
  return std::nullopt;
}

std::vector<Token> find_ends(const gguf::Metadata& metadata, std::optional<Token> eos, Vocabulary& vocabulary) {
  std::set<std::optional<Token>> ends = {eos, vocabulary.named_token(metadata, "eot"),
                                         vocabulary.named_token(metadata, "eom")};
  for (const InfillRole& role : infill_roles()) {
    const std::optional token = assign(role, metadata, vocabulary);
    if (role.ends) ends.insert(token);
  }
  for (const char* spelling : kEndSpellings) ends.insert(mark(vocabulary, spelling, TokenKind::control));

  // In Harmony and its kin, <|end|> closes one of a reply's several messages. In Gemma 4, </s> is HTML.
  const auto has = [&](std::string_view spelling) { return vocabulary.find(spelling).has_value(); };
  if ((has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>"))) {
    ends.erase(mark(vocabulary, "<|end|>", TokenKind::user_defined));
  }
  if (has("<|tool_response>")) ends.erase(mark(vocabulary, "</s>", TokenKind::normal));

  std::vector<Token> found;
  for (const std::optional<Token>& token : ends) {
    if (token) found.push_back(*token);
  }
  return found;
}

// As in llama.cpp, an id that is no token is passed over.
std::vector<Token> find_suppressed(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  std::set<Token> found;
  for (const int64_t id : metadata.list<int64_t>("tokenizer.ggml.suppress_tokens")) {
    if (vocabulary.contains(id)) found.insert(static_cast<Token>(id));
  }
  return {found.begin(), found.end()};
}

}  // namespace

TokenRoles assign_roles(const gguf::Metadata& metadata, const SchemeDefaults& defaults, Vocabulary& vocabulary) {
  const auto named_or = [&](std::string_view role, std::optional<Token> fallback) {
    const std::optional named = vocabulary.named_token(metadata, role);
    return !named && fallback && vocabulary.contains(*fallback) ? fallback : named;
  };
  const std::optional bos = named_or("bos", defaults.bos);
  const std::optional eos = named_or("eos", defaults.eos);
  for (const char* spelling : kPrintedSpellings) mark(vocabulary, spelling, TokenKind::user_defined);
  const bool add_bos = metadata.find<bool>("tokenizer.ggml.add_bos_token").value_or(defaults.add_bos);
  return {
      .opening = add_bos || defaults.force_bos ? bos : std::nullopt,
      .closing = metadata.find<bool>("tokenizer.ggml.add_eos_token").value_or(false) ? eos : std::nullopt,
      .ends = find_ends(metadata, eos, vocabulary),
      .suppressed = find_suppressed(metadata, vocabulary),
  };
}

}  // namespace clove::text
