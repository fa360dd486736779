// Reads the vocabulary of a tokenizer.json.
#include <utility>

#include "base/printable.h"
#include "convert/pre_tokenizer.h"
#include "convert/vocabulary.h"

namespace clove::convert {
namespace {

// Older files write a merge as "left right", and newer ones as a pair.
std::pair<std::string_view, std::string_view> read_merge(const Json& merge) {
  if (merge.is_list()) {
    if (const std::vector<Json> sides = merge.items(); sides.size() == 2) return {sides[0].text(), sides[1].text()};
  } else if (const size_t space = merge.text().find(' '); space != std::string_view::npos) {
    return {merge.text().substr(0, space), merge.text().substr(space + 1)};
  }
  merge.reject("pairs of tokens");
}

void read_byte_level(const Json& tokenizer, Vocabulary& vocabulary) {
  vocabulary.pre_tokenizer = identify_pre_tokenizer(tokenizer);
  for (const Json& merge : tokenizer["model"]["merges"].items()) {
    const auto [left, right] = read_merge(merge);
    vocabulary.merges.push_back(fmt::format("{} {}", left, right));
  }
  if (vocabulary.merges.empty()) tokenizer["model"]["merges"].reject("a list of merges");
}

// SentencePiece makes the token of the highest score first, so a score is minus the rank of the token's first merge.
void read_sentencepiece(const Json& tokenizer, Vocabulary& vocabulary) {
  vocabulary.add_space_prefix = adds_space_prefix(tokenizer);
  const Json model = tokenizer["model"];
  const std::vector<Json> merges = model["merges"].items();
  for (size_t rank = merges.size(); rank-- > 0;) {
    const auto [left, right] = read_merge(merges[rank]);
    vocabulary.at(model["vocab"][fmt::format("{}{}", left, right)].integer()).score = -static_cast<float>(rank);
  }
  for (int byte = 0; byte < 256; ++byte) {
    vocabulary.at(model["vocab"][fmt::format("<0x{:02X}>", byte)].integer()).type = TokenKind::byte;
  }
  if (const Json id = model["vocab"][model["unk_token"].text_or("<unk>")]) {
    vocabulary.at(id.integer()).type = TokenKind::unknown;
  }
}

}  // namespace

bool describes_sentencepiece(const Json& tokenizer) { return tokenizer["model"]["byte_fallback"].flag_or(false); }

Vocabulary read_tokenizer_json(const Json& tokenizer, size_t size) {
  const Json model = tokenizer["model"];
  if (const std::string_view type = model["type"].text_or("BPE"); type != "BPE") {
    refuse_tokenizer(fmt::format("a {} model", printable(type)));
  }
  if (!model["continuing_subword_prefix"].text_or("").empty() || !model["end_of_word_suffix"].text_or("").empty()) {
    refuse_tokenizer("marks for the parts of a word");
  }
  if (!model["vocab"]) model["vocab"].reject("an object");

  Vocabulary vocabulary(size);
  for (const auto& [text, id] : model["vocab"].members()) {
    Token& token = vocabulary.at(id.integer());
    if (token.type != TokenKind::unused) id.reject("an id of its own");
    token.text = text;
    token.type = TokenKind::normal;
  }
  if (describes_sentencepiece(tokenizer)) {
    read_sentencepiece(tokenizer, vocabulary);
  } else {
    read_byte_level(tokenizer, vocabulary);
  }
  return vocabulary;
}

}  // namespace clove::convert
