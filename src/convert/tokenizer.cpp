#include "convert/tokenizer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/printable.h"
#include "convert/pre_tokenizer.h"
#include "convert/vocabulary.h"

namespace clove::convert {
namespace {

namespace fs = std::filesystem;

// Readers of GGUF know by their text that these end a reply.
constexpr auto kWellKnownEnds = std::to_array<std::string_view>(
    {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>", "<|im_end|>", "<|end|>"});

// The files that have a say, each null if absent.
struct Sources {
  Json tokenizer;
  Json settings;
  Json added_tokens;
  Json special_tokens;
  Json generation;
  Json config;
};

// tokenizer.model is the original of a SentencePiece tokenizer, but beside a byte-level one it is tiktoken's file.
Vocabulary read_vocabulary(const fs::path& folder, const Json& tokenizer, size_t size) {
  const fs::path model = folder / "tokenizer.model";
  if ((!tokenizer || describes_sentencepiece(tokenizer)) && is_present(model)) return read_tokenizer_model(model, size);
  if (!tokenizer) fail("{} has neither tokenizer.json nor tokenizer.model: download one of them too", folder.string());
  return read_tokenizer_json(tokenizer, size);
}

// Publishers often leave markers such as <|fim_prefix|> unflagged.
bool looks_like_marker(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with("|>")) || (text.starts_with("<\uFF5C") && text.ends_with("\uFF5C>"));
}

void add_token(Vocabulary& vocabulary, int64_t id, std::string_view text, bool special) {
  if (id >= std::ssize(vocabulary.tokens)) return;  // such as a padding token that the model was never given
  Token& token = vocabulary.at(id);
  token.text = text;
  if (token.type == TokenKind::unknown || token.type == TokenKind::byte) return;
  token.type = special || looks_like_marker(text) ? TokenKind::control : TokenKind::user_defined;
}

void add_tokens(const Sources& sources, Vocabulary& vocabulary) {
  const auto add = [&](int64_t id, const Json& entry) {
    add_token(vocabulary, id, entry["content"].text(), entry["special"].flag_or(false));
  };
  for (const auto& [text, id] : sources.added_tokens.members()) add_token(vocabulary, id.integer(), text, false);
  for (const Json& entry : sources.tokenizer["added_tokens"].items()) add(entry["id"].integer(), entry);
  for (const auto& [key, entry] : sources.settings["added_tokens_decoder"].members()) {
    uint32_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) entry.reject("under a token's id");
    add(id, entry);
  }
}

void write_tokens(const Vocabulary& vocabulary, gguf::Writer& writer) {
  std::vector<std::string_view> texts;
  std::vector<float> scores;
  std::vector<int32_t> types;
  std::set<std::string_view> seen;
  for (const Token& token : vocabulary.tokens) {
    if (!seen.insert(token.text).second) refuse_tokenizer(fmt::format("two ids for '{}'", printable(token.text)));
    texts.emplace_back(token.text);
    scores.push_back(token.score);
    types.push_back(static_cast<int32_t>(token.type));
  }
  writer.set("tokenizer.ggml.tokens", texts);
  writer.set("tokenizer.ggml.token_type", types);
  if (vocabulary.is_sentencepiece()) {
    writer.set("tokenizer.ggml.model", "llama");
    writer.set("tokenizer.ggml.pre", "default");
    writer.set("tokenizer.ggml.scores", scores);
    writer.set("tokenizer.ggml.add_space_prefix", vocabulary.add_space_prefix);
  } else {
    writer.set("tokenizer.ggml.model", "gpt2");
    writer.set("tokenizer.ggml.pre", vocabulary.pre_tokenizer);
    writer.set("tokenizer.ggml.merges", vocabulary.merges);
  }
}

// The ids within the vocabulary among a number or a list of them. Some configs have -1 for none.
std::vector<uint32_t> valid_ids(const Json& value, const Vocabulary& vocabulary) {
  std::vector<uint32_t> ids;
  for (const Json& item : value.is_list() || !value ? value.items() : std::vector{value}) {
    const int64_t id = item.integer(-1);
    if (id >= 0 && id < std::ssize(vocabulary.tokens)) ids.push_back(static_cast<uint32_t>(id));
  }
  return ids;
}

// `role` is bos, eos, unk or pad. The tokenizer's files name the token, or else config.json gives its id.
std::optional<uint32_t> special_id(const Sources& sources, const Vocabulary& vocabulary, const std::string& role) {
  if (const Json named = sources.settings[role + "_token"].or_else(sources.special_tokens[role + "_token"])) {
    const std::string_view text = named.is_text() ? named.text() : named["content"].text();
    const auto token = std::ranges::find(vocabulary.tokens, text, &Token::text);
    if (token != vocabulary.tokens.end()) return static_cast<uint32_t>(token - vocabulary.tokens.begin());
  }
  const std::vector<uint32_t> ids = valid_ids(sources.config[role + "_token_id"], vocabulary);
  return ids.empty() ? std::nullopt : std::optional(ids[0]);
}

struct Framing {
  bool bos = false;
  bool eos = false;
};

// Which ends of a text get a special token. tokenizer_config.json overrides the post-processor.
Framing read_framing(const Sources& sources) {
  Framing framing{.bos = !sources.tokenizer};
  for (const Json& step : steps_of(sources.tokenizer["post_processor"], "processors")) {
    if (step["type"].text() != "TemplateProcessing") continue;
    const std::vector<Json> pieces = step["single"].items();
    if (pieces.size() < 2) continue;
    framing = {static_cast<bool>(pieces.front()["SpecialToken"]), static_cast<bool>(pieces.back()["SpecialToken"])};
  }
  return {sources.settings["add_bos_token"].flag_or(framing.bos),
          sources.settings["add_eos_token"].flag_or(framing.eos)};
}

// A model may have several tokens that end a reply. Beside the end token itself, GGUF has room for two.
void write_other_ends(const Sources& sources, const Vocabulary& vocabulary, std::optional<uint32_t> eos,
                      gguf::Writer& writer) {
  std::vector<uint32_t> ends =
      valid_ids(sources.generation["eos_token_id"].or_else(sources.config["eos_token_id"]), vocabulary);
  std::erase_if(ends, [&](uint32_t id) {
    return id == eos || std::ranges::contains(kWellKnownEnds, vocabulary.tokens[id].text);
  });
  if (!ends.empty()) writer.set("tokenizer.ggml.eot_token_id", ends[0]);
  if (ends.size() > 1) writer.set("tokenizer.ggml.eom_token_id", ends[1]);
}

void write_special_tokens(const Sources& sources, const Vocabulary& vocabulary, gguf::Writer& writer) {
  const auto write_id = [&](const std::string& role, std::string_view key) {
    const std::optional<uint32_t> id = special_id(sources, vocabulary, role);
    if (id) writer.set(fmt::format("tokenizer.ggml.{}_token_id", key), *id);
    return id;
  };
  const std::optional<uint32_t> bos = write_id("bos", "bos");
  const std::optional<uint32_t> eos = write_id("eos", "eos");
  write_id("unk", "unknown");
  write_id("pad", "padding");
  write_other_ends(sources, vocabulary, eos, writer);
  const Framing framing = read_framing(sources);
  writer.set("tokenizer.ggml.add_bos_token", framing.bos && bos.has_value());
  writer.set("tokenizer.ggml.add_eos_token", framing.eos && eos.has_value());
}

}  // namespace

void write_tokenizer(const fs::path& folder, const Json& config, size_t size, gguf::Writer& writer) {
  const Sources sources{
      .tokenizer = Json::read_if_present(folder / "tokenizer.json"),
      .settings = Json::read_if_present(folder / "tokenizer_config.json"),
      .added_tokens = Json::read_if_present(folder / "added_tokens.json"),
      .special_tokens = Json::read_if_present(folder / "special_tokens_map.json"),
      .generation = Json::read_if_present(folder / "generation_config.json"),
      .config = config,
  };
  Vocabulary vocabulary = read_vocabulary(folder, sources.tokenizer, size);
  vocabulary.add_space_prefix = sources.settings["add_prefix_space"].flag_or(vocabulary.add_space_prefix);
  add_tokens(sources, vocabulary);
  write_tokens(vocabulary, writer);
  write_special_tokens(sources, vocabulary, writer);
}

}  // namespace clove::convert
