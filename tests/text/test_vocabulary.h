#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <vector>

#include "gguf/file.h"
#include "gguf/writer.h"
#include "support/helpers.h"
#include "text/byte_level_bpe.h"
#include "text/tokenizer.h"
#include "text/vocabulary.h"

namespace clove::test {

using Strings = std::vector<std::string>;

// A small vocabulary, built up and then loaded through a real file.
class TestVocabulary {
 public:
  // <unk>, <s>, </s>, the 256 byte tokens, and then `pieces`, the most likely first.
  static TestVocabulary sentence_piece(const Strings& pieces, const std::string& model = "llama") {
    TestVocabulary made(model);
    made.add("<unk>", text::TokenKind::unknown);
    made.add("<s>", text::TokenKind::control);
    made.add("</s>", text::TokenKind::control);
    for (int byte = 0; byte < 256; ++byte) made.add(fmt::format("<0x{:02X}>", byte), text::TokenKind::byte);
    for (const std::string& piece : pieces) made.add(piece);
    return made;
  }

  // The 256 bytes, and then what `merges` make.
  static TestVocabulary byte_level(const std::string& pre_tokenizer, const Strings& merges) {
    TestVocabulary made("gpt2");
    made.set("pre", pre_tokenizer);
    for (int byte = 0; byte < 256; ++byte) made.add(text::spell_bytes(std::string(1, static_cast<char>(byte))));
    made.add_merges(merges);
    return made;
  }

  // The tokens of `sentence_piece`, and then what `merges` make.
  static TestVocabulary gemma(const Strings& pieces, const Strings& merges) {
    TestVocabulary made = sentence_piece(pieces, "gemma4");
    made.set("bos_token_id", 1);
    made.add_merges(merges);
    return made;
  }

  explicit TestVocabulary(const std::string& model) { set("model", model); }

  text::Token add(const std::string& spelling, text::TokenKind kind = text::TokenKind::normal) {
    scores_.push_back(-static_cast<float>(spellings_.size()));
    spellings_.push_back(spelling);
    kinds_.push_back(static_cast<int32_t>(kind));
    set("tokens", spellings_);
    set("scores", scores_);
    set("token_type", kinds_);
    return static_cast<text::Token>(spellings_.size() - 1);
  }

  // Sets tokenizer.ggml.KEY. Adding a token resets the per-token lists.
  template <typename T>
  void set(const std::string& key, const T& value) {
    writer_.set("tokenizer.ggml." + key, value);
  }

  void set_model_name(const std::string& name) { writer_.set("general.name", name); }

  // Valid until the next call.
  text::Tokenizer load() {
    const TempFolder folder;
    writer_.write(folder / "vocabulary.gguf");
    file_ = std::make_unique<gguf::File>(folder / "vocabulary.gguf");
    return text::Tokenizer(file_->metadata());
  }

  // The spellings of the tokens of `text`.
  Strings encode(std::string_view text, text::EncodeOptions options = {.add_special = false}) {
    const text::Tokenizer tokenizer = load();
    Strings spellings;
    for (const text::Token token : tokenizer.encode(text, options)) spellings.emplace_back(tokenizer.spelling(token));
    return spellings;
  }

 private:
  void add_merges(const Strings& merges) {
    set("merges", merges);
    for (std::string merge : merges) add(merge.erase(merge.find(' '), 1));
  }

  gguf::Writer writer_;
  Strings spellings_;
  std::vector<float> scores_;
  std::vector<int32_t> kinds_;
  std::unique_ptr<gguf::File> file_;
};

}  // namespace clove::test
