#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "text/scheme.h"

struct pcre2_real_code_8;

namespace clove::text {

// A compiled regular expression over UTF-8, in PCRE2's syntax. `\s` and `\S` follow Unicode's White_Space property.
class Pattern {
 public:
  explicit Pattern(std::string_view source);

  [[nodiscard]] const pcre2_real_code_8* code() const { return code_.get(); }

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

// Cuts `text`, which is valid UTF-8, at both ends of each match of the first pattern, then each of those pieces by
// the second, and so on. No pattern may match an empty string.
void split_by_patterns(std::span<const Pattern> patterns, std::string_view text, const WordSink& sink);

}  // namespace clove::text
