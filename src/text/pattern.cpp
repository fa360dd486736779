#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <limits>
#include <new>
#include <string>

#include "base/error.h"

namespace clove::text {
namespace {

// PCRE2's own Unicode `\s` takes in U+180E, which is not white space to the engines that models were trained with.
std::string spell_out_white_space(std::string_view source) {
  constexpr std::string_view kWhiteSpace = R"(\p{Z}\t-\r\x85)";
  std::string result;
  bool in_class = false;
  while (!source.empty()) {
    const std::string_view item = source.substr(0, source.front() == '\\' ? 2 : 1);
    source.remove_prefix(item.size());
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == R"(\s)") {
      result += in_class ? std::string(kWhiteSpace) : fmt::format("[{}]", kWhiteSpace);
    } else if (item == R"(\S)") {
      result += fmt::format("[^{}]", kWhiteSpace);
    } else {
      result += item;
    }
  }
  return result;
}

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// The memory that one thread needs for matching.
class Splitter {
 public:
  explicit Splitter(const WordSink& sink) : sink_(sink) {
    if (!match_ || !context_) throw std::bad_alloc();
    // The patterns take linear time, so the only thing that the limit would stop is a long word.
    pcre2_set_match_limit(context_.get(), std::numeric_limits<uint32_t>::max());
  }

  void split(std::span<const Pattern> patterns, std::string_view text) {
    if (text.empty()) return;
    if (patterns.empty()) return sink_(text);
    for (size_t at = 0; at < text.size();) {
      const auto [begin, end] = next_match(patterns.front(), text, at);
      split(patterns.subspan(1), text.substr(at, begin - at));
      split(patterns.subspan(1), text.substr(begin, end - begin));
      at = end;
    }
  }

 private:
  // Both offsets are the text's end if there is no match.
  std::pair<size_t, size_t> next_match(const Pattern& pattern, std::string_view text, size_t from) {
    const int status = pcre2_match(pattern.code(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, match_.get(), context_.get());
    if (status == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
    if (status < 0) fail("cannot split the text into words ({}): shorten its longest word", describe(status));
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(match_.get());
    return {offsets[0], offsets[1]};
  }

  const WordSink& sink_;
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match_{pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Pattern::Pattern(std::string_view source) {
  const std::string expanded = spell_out_white_space(source);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expanded.data()), expanded.size(), PCRE2_UTF, &error, &offset,
                            nullptr),
              pcre2_code_free);
  if (!code_) fail("PCRE2 refuses a pre-tokenizer ({}): use a PCRE2 that is built with Unicode", describe(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where a system forbids it, PCRE2 interprets
}

void split_by_patterns(std::span<const Pattern> patterns, std::string_view text, const WordSink& sink) {
  Splitter(sink).split(patterns, text);
}

}  // namespace clove::text
