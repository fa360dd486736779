#include "text/pre_tokenizers.h"

#include <gtest/gtest.h>

#include "text/pattern.h"

namespace clove::text {
namespace {

// The words of `text`, each ended by a bar.
std::string split(std::string_view name, std::string_view text) {
  const std::vector<std::string>& sources = find_pre_tokenizer(name)->patterns;
  std::string words;
  split_by_patterns(std::vector<Pattern>(sources.begin(), sources.end()), text,
                    [&](std::string_view word) { words.append(word).append("|"); });
  return words;
}

TEST(PreTokenizers, EachNameHasOneRow) {
  for (const PreTokenizer& row : pre_tokenizers()) {
    for (const std::string_view name : row.names) EXPECT_EQ(find_pre_tokenizer(name), &row) << name;
  }
  EXPECT_EQ(find_pre_tokenizer("llama"), nullptr);
}

TEST(PreTokenizers, GroupDigitsInTheirOwnWays) {
  EXPECT_EQ(split("gpt-2", "a  12345"), "a| | 12345|");
  EXPECT_EQ(split("llama-bpe", "a  12345"), "a| | |123|45|");
  EXPECT_EQ(split("minicpm5", "a  12345"), "a|  |123|45|");
  EXPECT_EQ(split("qwen2", "a  123"), "a| | |1|2|3|");
  EXPECT_EQ(split("smollm", "a  123"), "a|  |1|2|3|");
}

TEST(PreTokenizers, TreatCaseAndContractionsInTheirOwnWays) {
  EXPECT_EQ(split("gpt-2", "myURL'S it's"), "myURL|'|S| it|'s|");
  EXPECT_EQ(split("qwen2", "myURL'Sa it's"), "myURL|'S|a| it|'s|");
  EXPECT_EQ(split("tekken", "myURL'S it's"), "my|URL|'S| it|'s|");
  EXPECT_EQ(split("gpt-4o", "myURL'S it's"), "my|URL'S| it's|");
}

TEST(PreTokenizers, KeepLineBreaksInTheirOwnWays) {
  EXPECT_EQ(split("gpt-2", "a.\n\n\nb \n c"), "a|.|\n\n|\n|b| \n| c|");
  EXPECT_EQ(split("llama-bpe", "a.\n\n\nb \n c"), "a|.\n\n\n|b| \n| c|");
  EXPECT_EQ(split("deepseek-coder", "a.\n\nb"), "a|.|\n|\n|b|");
}

TEST(PreTokenizers, KnowUnicodesWhiteSpace) {
  EXPECT_EQ(split("gpt-2", "!\u3000!\u0085!\u180E!"), "!|\u3000|!|\u0085|!\u180E!|");
}

// A repeated group that keeps a way back for each turn would exhaust the stack of PCRE2's JIT.
TEST(PreTokenizers, CoverLongRunsOfAnything) {
  for (const std::string_view unit : {" ", "\n", "a", "A", "7", "!", "中", "a ", "e\u0301", " \n", "\u3000"}) {
    std::string text;
    while (text.size() < 100'000) text += unit;
    text += 'x';
    for (const PreTokenizer& row : pre_tokenizers()) {
      std::string words = split(row.names.front(), text);
      std::erase(words, '|');
      EXPECT_TRUE(words == text) << row.names.front() << " on '" << unit << "'";
    }
  }
}

}  // namespace
}  // namespace clove::text
