#include "text/sentence_piece.h"

#include <array>
#include <bitset>
#include <cmath>

namespace clove::text {
namespace {

constexpr std::string_view kSpace = "\u2581";

class SentencePiece : public Scheme {
 public:
  SentencePiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        scores_(vocabulary.per_token(metadata, "tokenizer.ggml.scores", 0.0)),
        add_space_prefix_(metadata.find<bool>("tokenizer.ggml.add_space_prefix").value_or(true)) {
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (std::isnan(scores_[token])) fail_corrupt("the score of token {} is not a number", token);
      const std::string_view spelling = vocabulary.spelling(token);
      for (size_t at = 1; at < spelling.size(); ++at) inside_a_token_.set(byte_pair_at(spelling, at));
    }
    const Token unknown = vocabulary.named_token(metadata, "unknown").value_or(0);
    for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      const Token plain = vocabulary.find(std::string(1, static_cast<char>(byte))).value_or(unknown);
      byte_tokens_[byte] = vocabulary.find(fmt::format("<0x{:02X}>", byte)).value_or(plain);
    }
  }

  [[nodiscard]] SchemeDefaults defaults() const override { return {.add_bos = true, .bos = 1, .eos = 2}; }

  [[nodiscard]] std::string normalize(std::string_view text) const override {
    std::string normalized(add_space_prefix_ ? kSpace : "");
    for (const char& byte : text) normalized += byte == ' ' ? kSpace : std::string_view(&byte, 1);
    return normalized;
  }

  // SentencePiece itself has no words, but nothing can join across two bytes that no token holds side by side.
  void split(std::string_view normalized, const WordSink& sink) const override {
    size_t begin = 0;
    for (size_t at = 0; at < normalized.size();) {
      at += announced_length(normalized[at]);
      if (at < normalized.size() && inside_a_token_[byte_pair_at(normalized, at)]) continue;
      sink(normalized.substr(begin, at - begin));
      begin = at;
    }
  }

  void encode_word(std::string_view word, PairMerger& merger, std::vector<Token>& tokens) const override {
    const auto rank_of = [&](std::string_view left, std::string_view right) {
      const std::optional joined = vocabulary_.find({left.data(), left.size() + right.size()});
      return joined ? std::optional(-scores_[*joined]) : std::nullopt;
    };
    merger.merge(word, rank_of, [&](std::string_view part) {
      if (const std::optional token = vocabulary_.find(part)) {
        tokens.push_back(*token);
      } else {
        for (const char byte : part) tokens.push_back(byte_tokens_[static_cast<uint8_t>(byte)]);
      }
    });
  }

  void decode(std::string_view spelling, std::string& bytes) const override {
    while (!spelling.empty()) {
      const bool space = spelling.starts_with(kSpace);
      bytes += space ? ' ' : spelling.front();
      spelling.remove_prefix(space ? kSpace.size() : 1);
    }
  }

 private:
  // The bytes on both sides of the cut before `at`, as one number.
  static size_t byte_pair_at(std::string_view text, size_t at) {
    return size_t{static_cast<uint8_t>(text[at - 1])} << 8U | static_cast<uint8_t>(text[at]);
  }

  const Vocabulary& vocabulary_;
  std::vector<double> scores_;
  bool add_space_prefix_;
  std::bitset<1U << 16U> inside_a_token_;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace

std::unique_ptr<Scheme> make_sentence_piece(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<SentencePiece>(metadata, vocabulary);
}

}  // namespace clove::text
