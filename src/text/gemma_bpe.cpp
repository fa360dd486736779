#include "text/gemma_bpe.h"

#include "text/merge_list.h"
#include "text/piece_spelling.h"
#include "text/utf8.h"
#include "text/word_cutter.h"

namespace clove::text {
namespace {

// A run of newlines is always one word. Within a line, only what a merge could join stays together.
WordCutter make_cutter(const MergeList& merges) {
  WordCutter cutter;
  cutter.keep_together('\n', '\n');
  for (size_t rank = 0; rank < merges.size(); ++rank) {
    const std::string_view merge = merges[rank];
    const size_t gap = merge.find(' ', 1);
    if (gap == std::string_view::npos || gap + 1 == merge.size()) continue;  // no pair, so it never applies
    const char last = merge[gap - 1];
    const char first = merge[gap + 1];
    if (last != '\n' && first != '\n') cutter.keep_together(last, first);
  }
  return cutter;
}

class GemmaBpe : public Scheme {
 public:
  GemmaBpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), merges_(metadata), cutter_(make_cutter(merges_)), fallback_(vocabulary, std::nullopt) {
    if (!vocabulary.named_token(metadata, "bos")) fail_corrupt("tokenizer.ggml.bos_token_id is missing");
  }

  // The models need a BOS, yet some files say that they want none.
  [[nodiscard]] SchemeDefaults defaults() const override { return {.force_bos = true}; }

  [[nodiscard]] std::string normalize(std::string_view text) const override {
    std::string normalized;
    spell_spaces(replace_stray_bytes(text), normalized);
    return normalized;
  }

  void split(std::string_view normalized, const WordSink& sink) const override { cutter_.split(normalized, sink); }

  void encode_word(std::string_view word, PairMerger& merger, std::vector<Token>& tokens) const override {
    const auto emit = [&](std::string_view part) { fallback_.encode(part, tokens); };
    // A run of newlines that is a token stays one, whatever the merges would make of it.
    if (word.starts_with('\n') && vocabulary_.find(word)) return emit(word);
    merger.merge(word, MergeList::Ranker(merges_), emit);
  }

  void decode(std::string_view spelling, std::string& bytes) const override { restore_spaces(spelling, bytes); }

 private:
  const Vocabulary& vocabulary_;
  MergeList merges_;
  WordCutter cutter_;
  ByteFallback fallback_;
};

}  // namespace

std::unique_ptr<Scheme> make_gemma_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<GemmaBpe>(metadata, vocabulary);
}

}  // namespace clove::text
