#include "text/byte_level_bpe.h"

#include <array>

#include "text/merge_list.h"
#include "text/pattern.h"
#include "text/pre_tokenizers.h"
#include "text/utf8.h"

namespace clove::text {
namespace {

// Visible Latin-1 characters stand for themselves. The other 68 bytes take U+0100 onwards, in order.
struct Alphabet {
  std::array<uint32_t, 256> letter_of{};
  std::array<std::optional<char>, 256 + 68> byte_of{};
};

constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  uint32_t next_stand_in = 0x100;
  for (uint32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet.letter_of[byte] = visible ? byte : next_stand_in++;
    alphabet.byte_of[alphabet.letter_of[byte]] = std::optional(static_cast<char>(byte));
  }
  return alphabet;
}();

// Empty for a character outside the alphabet.
std::optional<char> byte_spelled_by(std::string_view character) {
  if (character.size() > 2) return std::nullopt;
  const uint32_t first = static_cast<uint8_t>(character.front());
  const uint32_t last = static_cast<uint8_t>(character.back());
  const uint32_t letter = character.size() == 1 ? first : (first & 0x1FU) << 6U | (last & 0x3FU);
  return letter < kAlphabet.byte_of.size() ? kAlphabet.byte_of[letter] : std::nullopt;
}

const PreTokenizer& read_pre_tokenizer(const gguf::Metadata& metadata) {
  const std::string_view name = metadata.find<std::string_view>("tokenizer.ggml.pre").value_or("");
  if (name.empty()) {
    fail(
        "the model does not name its pre-tokenizer (tokenizer.ggml.pre), and a guess would degrade its answers: "
        "use a file that was converted after April 2024");
  }
  const PreTokenizer* found = find_pre_tokenizer(name);
  if (found == nullptr) fail("the pre-tokenizer '{}' is not supported: choose another model, or update Clove", name);
  return *found;
}

class ByteLevelBpe : public Scheme {
 public:
  ByteLevelBpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        pre_tokenizer_(read_pre_tokenizer(metadata)),
        patterns_(pre_tokenizer_.patterns.begin(), pre_tokenizer_.patterns.end()),
        merges_(metadata) {}

  [[nodiscard]] SchemeDefaults defaults() const override { return {.add_bos = pre_tokenizer_.add_bos}; }

  // Patterns need valid UTF-8.
  [[nodiscard]] std::string normalize(std::string_view text) const override { return replace_stray_bytes(text); }

  void split(std::string_view normalized, const WordSink& sink) const override {
    split_by_patterns(patterns_, normalized, sink);
  }

  void encode_word(std::string_view word, PairMerger& merger, std::vector<Token>& tokens) const override {
    const auto emit = [&](std::string_view part) {
      const std::optional token = vocabulary_.find(part);
      if (token) tokens.push_back(*token);
      return token.has_value();
    };
    const std::string spelled = spell_bytes(word);
    if (pre_tokenizer_.whole_words && emit(spelled)) return;

    merger.merge(spelled, MergeList::Ranker(merges_), [&](std::string_view part) {
      if (emit(part)) return;
      // Some vocabularies lack tokens for rare bytes. Their publishers' tokenizers drop those bytes too.
      for (const char& byte : part) emit({&byte, 1});
    });
  }

  void decode(std::string_view spelling, std::string& bytes) const override {
    while (!spelling.empty()) {
      const std::string_view character = spelling.substr(0, announced_length(spelling.front()));
      const std::optional byte = byte_spelled_by(character);
      bytes += byte ? std::string_view(&*byte, 1) : character;
      spelling.remove_prefix(character.size());
    }
  }

 private:
  const Vocabulary& vocabulary_;
  const PreTokenizer& pre_tokenizer_;
  std::vector<Pattern> patterns_;
  MergeList merges_;
};

}  // namespace

std::unique_ptr<Scheme> make_byte_level_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<ByteLevelBpe>(metadata, vocabulary);
}

std::string spell_bytes(std::string_view bytes) {
  std::string spelled;
  for (const char byte : bytes) {
    const uint32_t letter = kAlphabet.letter_of[static_cast<uint8_t>(byte)];
    if (letter < 0x80) {
      spelled += byte;
    } else {
      spelled += static_cast<char>(0xC0U | letter >> 6U);
      spelled += static_cast<char>(0x80U | (letter & 0x3FU));
    }
  }
  return spelled;
}

}  // namespace clove::text
