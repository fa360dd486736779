#include "text/tokenizer.h"

#include <charconv>
#include <string>
#include <unordered_map>

#include "base/error.h"
#include "text/byte_level_bpe.h"
#include "text/gemma_bpe.h"
#include "text/marker_finder.h"
#include "text/sentence_piece.h"
#include "text/token_roles.h"
#include "text/vocabulary.h"

namespace clove::text {
namespace {

using SchemeMaker = std::unique_ptr<Scheme> (*)(const gguf::Metadata&, const Vocabulary&);

SchemeMaker choose_scheme(const gguf::Metadata& metadata) {
  const std::string_view model = metadata.find<std::string_view>("tokenizer.ggml.model").value_or("none");
  if (model == "llama") return make_sentence_piece;
  if (model == "gpt2") return make_byte_level_bpe;
  if (model == "gemma4") return make_gemma_bpe;
  if (model == "none" || model == "no_vocab") fail("the file holds no vocabulary: use a model that includes one");
  fail("the tokenizer '{}' is not supported: choose a model whose tokenizer is llama, gpt2 or gemma4", model);
}

// The value in a spelling such as "<0x0A>".
char byte_of(const Vocabulary& vocabulary, Token token) {
  const std::string_view spelling = vocabulary.spelling(token);
  if (spelling.size() == 6 && spelling.starts_with("<0x")) {
    uint8_t value = 0;
    const char* end = &spelling.back();
    if (std::from_chars(&spelling[3], end, value, 16).ptr == end) return static_cast<char>(value);
  }
  fail_corrupt("byte token {} is not spelled like <0x0A>", token);
}

void encode_plain(const Scheme& scheme, std::string_view text, PairMerger& merger, std::vector<Token>& tokens) {
  if (text.empty()) return;
  const std::string normalized = scheme.normalize(text);
  // Most words of a long text have come before. This is where their tokens are.
  std::unordered_map<std::string_view, std::pair<size_t, size_t>> seen;
  scheme.split(normalized, [&](std::string_view word) {
    const auto [entry, is_new] = seen.try_emplace(word);
    auto& [begin, end] = entry->second;
    if (is_new) {
      begin = tokens.size();
      scheme.encode_word(word, merger, tokens);
      end = tokens.size();
    } else {
      for (size_t at = begin; at < end; ++at) tokens.push_back(tokens[at]);
    }
  });
}

Token checked(const Vocabulary& vocabulary, Token token) {
  if (!vocabulary.contains(token)) {
    fail("token {} is not in the vocabulary: use ids from 0 to {}", token, vocabulary.size() - 1);
  }
  return token;
}

}  // namespace

// What each token prints, end to end.
class Pieces {  // NOLINT(misc-use-internal-linkage): a member of a class that is not internal
 public:
  Pieces(const Vocabulary& vocabulary, const Scheme& scheme) {
    for (Token token = 0; token < vocabulary.size(); ++token) {
      const TokenKind kind = vocabulary.kind(token);
      if (kind == TokenKind::normal) scheme.decode(vocabulary.spelling(token), bytes_);
      if (kind == TokenKind::user_defined) bytes_ += vocabulary.spelling(token);
      if (kind == TokenKind::byte) bytes_ += byte_of(vocabulary, token);
      offsets_.push_back(bytes_.size());
    }
  }

  std::string_view operator[](Token token) const {
    return std::string_view(bytes_).substr(offsets_[token], offsets_[token + 1] - offsets_[token]);
  }

 private:
  std::string bytes_;
  std::vector<size_t> offsets_ = {0};
};

struct Tokenizer::Parts {
  Parts(const gguf::Metadata& metadata, SchemeMaker make_scheme)
      : vocabulary(metadata),
        scheme(make_scheme(metadata, vocabulary)),
        roles(assign_roles(metadata, scheme->defaults(), vocabulary)),
        markers(metadata, vocabulary),
        pieces(vocabulary, *scheme) {}

  Vocabulary vocabulary;
  std::unique_ptr<Scheme> scheme;
  TokenRoles roles;  // comes before all that reads the tokens' kinds
  MarkerFinder markers;
  Pieces pieces;
};

Tokenizer::Tokenizer(const gguf::Metadata& metadata)
    : parts_(std::make_unique<Parts>(metadata, choose_scheme(metadata))) {}
Tokenizer::~Tokenizer() = default;
Tokenizer::Tokenizer(Tokenizer&& other) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&& other) noexcept = default;

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  std::vector<Token> tokens;
  PairMerger merger;
  size_t done = 0;
  for (const Marker& marker : parts_->markers.find(text, options.parse_special)) {
    encode_plain(*parts_->scheme, text.substr(done, marker.begin - done), merger, tokens);
    tokens.push_back(marker.token);
    done = marker.end;
  }
  encode_plain(*parts_->scheme, text.substr(done), merger, tokens);

  if (options.add_special) {
    const TokenRoles& roles = parts_->roles;
    if (roles.opening && (tokens.empty() || tokens.front() != *roles.opening)) {
      tokens.insert(tokens.begin(), *roles.opening);
    }
    if (roles.closing) tokens.push_back(*roles.closing);
  }
  return tokens;
}

std::string_view Tokenizer::piece(Token token) const { return parts_->pieces[checked(parts_->vocabulary, token)]; }

std::string_view Tokenizer::spelling(Token token) const {
  return parts_->vocabulary.spelling(checked(parts_->vocabulary, token));
}

size_t Tokenizer::size() const { return parts_->vocabulary.size(); }

std::optional<Token> Tokenizer::bos() const { return parts_->roles.opening; }

std::span<const Token> Tokenizer::end_tokens() const { return parts_->roles.ends; }

std::span<const Token> Tokenizer::suppressed_tokens() const { return parts_->roles.suppressed; }

}  // namespace clove::text
