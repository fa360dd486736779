#include "text/sentence_piece.h"

#include <cmath>

#include "text/piece_spelling.h"
#include "text/word_cutter.h"

namespace clove::text {
namespace {

class SentencePiece : public Scheme {
 public:
  SentencePiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        scores_(vocabulary.per_token(metadata, "tokenizer.ggml.scores", 0.0)),
        add_space_prefix_(metadata.find<bool>("tokenizer.ggml.add_space_prefix").value_or(true)),
        fallback_(vocabulary, vocabulary.named_token(metadata, "unknown").value_or(0)) {
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (std::isnan(scores_[token])) fail_corrupt("the score of token {} is not a number", token);
      const std::string_view spelling = vocabulary.spelling(token);
      for (size_t at = 1; at < spelling.size(); ++at) cutter_.keep_together(spelling[at - 1], spelling[at]);
    }
  }

  [[nodiscard]] SchemeDefaults defaults() const override { return {.add_bos = true, .bos = 1, .eos = 2}; }

  [[nodiscard]] std::string normalize(std::string_view text) const override {
    std::string normalized(add_space_prefix_ ? kSpelledSpace : "");
    spell_spaces(text, normalized);
    return normalized;
  }

  void split(std::string_view normalized, const WordSink& sink) const override { cutter_.split(normalized, sink); }

  void encode_word(std::string_view word, PairMerger& merger, std::vector<Token>& tokens) const override {
    const auto rank_of = [&](std::string_view left, std::string_view right) {
      const std::optional joined = vocabulary_.find({left.data(), left.size() + right.size()});
      return joined ? std::optional(-scores_[*joined]) : std::nullopt;
    };
    merger.merge(word, rank_of, [&](std::string_view part) { fallback_.encode(part, tokens); });
  }

  void decode(std::string_view spelling, std::string& bytes) const override { restore_spaces(spelling, bytes); }

 private:
  const Vocabulary& vocabulary_;
  std::vector<double> scores_;
  bool add_space_prefix_;
  WordCutter cutter_;
  ByteFallback fallback_;
};

}  // namespace

std::unique_ptr<Scheme> make_sentence_piece(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<SentencePiece>(metadata, vocabulary);
}

}  // namespace clove::text
