// Special tokens, and files that are refused.
#include <limits>

#include "test_vocabulary.h"

namespace clove::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using text::Token;
using enum text::TokenKind;

TestVocabulary letters() { return TestVocabulary::byte_level("qwen2", {"a b"}); }

std::string refusal(TestVocabulary& vocabulary) {
  return error_of([&] { return vocabulary.load(); });
}

TEST(Markers, ControlTokensAreParsedOnRequestAndUserDefinedOnesAlways) {
  TestVocabulary vocabulary = letters();
  vocabulary.add("<c>", control);
  vocabulary.add("<u>", user_defined);
  EXPECT_EQ(vocabulary.encode("a<c><u>b"), (Strings{"a", "<c>", "<u>", "b"}));
  EXPECT_EQ(vocabulary.encode("<c><u>", {.parse_special = false}), (Strings{"<", "c", ">", "<u>"}));
}

TEST(Markers, TheLongerOfTwoWinsEvenIfItStartsLater) {
  TestVocabulary vocabulary = letters();
  vocabulary.add("xy", control);
  vocabulary.add("yzz", control);
  vocabulary.add("", control);
  EXPECT_EQ(vocabulary.encode("xyzzxyz"), (Strings{"x", "yzz", "xy", "z"}));
}

TEST(Markers, Phi3sTakeTheSpacesAfterThem) {
  auto vocabulary = TestVocabulary::sentence_piece({"▁a", "▁"});
  vocabulary.add("<|user|>", control);
  vocabulary.set_model_name("Phi3");
  EXPECT_EQ(vocabulary.encode("<|user|> \na<s> a<|user|> "), (Strings{"<|user|>", "▁a", "<s>", "▁", "▁a", "<|user|>"}));
}

TEST(Bos, ThereIsExactlyOne) {
  auto vocabulary = TestVocabulary::sentence_piece({"▁a"});
  EXPECT_EQ(vocabulary.load().bos(), 1);
  EXPECT_EQ(vocabulary.encode("", {}), Strings{"<s>"});
  EXPECT_EQ(vocabulary.encode("a", {}), (Strings{"<s>", "▁a"}));
  EXPECT_EQ(vocabulary.encode("<s>a", {}), (Strings{"<s>", "▁a"}));
  EXPECT_EQ(vocabulary.encode("a<s>", {}), (Strings{"<s>", "▁a", "<s>"}));
}

TEST(Bos, TheFileOverridesThePreTokenizer) {
  TestVocabulary vocabulary = letters();
  const Token bos = vocabulary.add("<b>", control);
  vocabulary.set("bos_token_id", bos);
  vocabulary.set("eos_token_id", vocabulary.add("<e>", control));
  EXPECT_EQ(vocabulary.load().bos(), std::nullopt);
  vocabulary.set("pre", "llama-bpe");
  EXPECT_EQ(vocabulary.load().bos(), bos);
  vocabulary.set("add_bos_token", false);
  vocabulary.set("add_eos_token", true);
  EXPECT_EQ(vocabulary.encode("a", {}), (Strings{"a", "<e>"}));
}

TEST(Bos, GemmaGetsOneWhateverTheFileSays) {
  auto vocabulary = TestVocabulary::gemma({}, {"a b"});
  vocabulary.set("add_bos_token", false);
  EXPECT_EQ(vocabulary.encode("ab", {}), (Strings{"<s>", "ab"}));
  EXPECT_EQ(vocabulary.encode("ab", {.add_special = false}), Strings{"ab"});
}

TEST(EndTokens, AreKnownByKeyAndBySpelling) {
  TestVocabulary vocabulary = letters();
  const Token eos = vocabulary.add("<stop>", control);
  const Token eot = vocabulary.add("<turn over>", control);
  const Token mislabelled = vocabulary.add("<|im_end|>", user_defined);
  const Token separator = vocabulary.add("<|file_sep|>", control);
  vocabulary.add("<|fim_prefix|>", control);
  vocabulary.add("<|im_start|>", control);
  vocabulary.set("eos_token_id", eos);
  vocabulary.set("eot_token_id", eot);
  const text::Tokenizer tokenizer = vocabulary.load();
  EXPECT_THAT(std::vector(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()),
              ElementsAre(eos, eot, mislabelled, separator));
  EXPECT_EQ(tokenizer.piece(mislabelled), "");
}

TEST(EndTokens, HarmonysEndOnlyClosesAMessage) {
  TestVocabulary vocabulary = letters();
  const Token end = vocabulary.add("<|end|>", control);
  EXPECT_EQ(vocabulary.load().end_tokens().front(), end);
  const Token first_real_end = vocabulary.add("<|return|>", control);
  vocabulary.add("<|call|>", control);
  EXPECT_EQ(vocabulary.load().end_tokens().front(), first_real_end);
  EXPECT_EQ(vocabulary.load().piece(end), "<|end|>");
}

TEST(EndTokens, GemmaEndsAtAToolResponseButNotAtHtml) {
  auto vocabulary = TestVocabulary::gemma({}, {"a b"});
  const Token turn = vocabulary.add("<turn|>", control);
  const Token response = vocabulary.add("<|tool_response>", user_defined);
  const text::Tokenizer tokenizer = vocabulary.load();
  EXPECT_THAT(std::vector(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()), ElementsAre(turn, response));
  EXPECT_EQ(tokenizer.piece(2), "</s>");
}

TEST(SuppressedTokens, AreTheListedIdsThatExist) {
  TestVocabulary vocabulary = letters();
  EXPECT_TRUE(vocabulary.load().suppressed_tokens().empty());
  vocabulary.set("suppress_tokens", std::vector<int32_t>{256, -1, 7, 257, 7});
  const text::Tokenizer tokenizer = vocabulary.load();
  const std::span suppressed = tokenizer.suppressed_tokens();
  EXPECT_THAT(std::vector(suppressed.begin(), suppressed.end()), ElementsAre(7, 256));
}

TEST(Pieces, FollowTheTokensKind) {
  TestVocabulary vocabulary = letters();
  const Token first = vocabulary.add("Ġa中");
  vocabulary.add("Ġu", user_defined);
  for (const text::TokenKind silent : {control, unknown, unused}) vocabulary.add("<silent>", silent);
  const text::Tokenizer tokenizer = vocabulary.load();
  Strings pieces;
  for (Token token = first; token < std::ssize(tokenizer); ++token) pieces.emplace_back(tokenizer.piece(token));
  EXPECT_EQ(pieces, (Strings{" a中", "Ġu", "", "", ""}));
  EXPECT_THAT(error_of([&] { return tokenizer.piece(first + 5); }), HasSubstr("from 0 to 261"));
  EXPECT_THAT(error_of([&] { return tokenizer.spelling(-1); }), HasSubstr("token -1"));
}

TEST(Refusal, NamesWhatIsNotSupported) {
  TestVocabulary vocabulary = letters();
  vocabulary.set("pre", "qwen9");
  EXPECT_THAT(refusal(vocabulary), HasSubstr("pre-tokenizer 'qwen9'"));
  vocabulary.set("pre", "");
  EXPECT_THAT(refusal(vocabulary), HasSubstr("does not name its pre-tokenizer"));
  vocabulary.set("model", "bert");
  EXPECT_THAT(refusal(vocabulary), HasSubstr("tokenizer 'bert'"));
  vocabulary.set("model", "no_vocab");
  EXPECT_THAT(refusal(vocabulary), HasSubstr("no vocabulary"));
}

template <typename T>
std::string refusal_with(const std::string& key, const T& value) {
  auto vocabulary = TestVocabulary::sentence_piece({});
  vocabulary.set(key, value);
  return refusal(vocabulary);
}

TEST(Refusal, NamesWhatIsCorrupt) {
  EXPECT_THAT(refusal_with("bos_token_id", 259), HasSubstr("bos_token_id is 259, but there are 259 tokens"));
  EXPECT_THAT(refusal_with("eot_token_id", -1), HasSubstr("eot_token_id is -1"));
  EXPECT_THAT(refusal_with("tokens", Strings{}), HasSubstr("has 0 tokens"));
  EXPECT_THAT(refusal_with("scores", std::vector<float>(258)), HasSubstr("scores has 258 values for 259 tokens"));
  EXPECT_THAT(refusal_with("token_type", std::vector<int32_t>(260)), HasSubstr("token_type has 260 values"));
  EXPECT_THAT(refusal_with("token_type", std::vector<int32_t>(259, 6)), HasSubstr("byte token 0"));
  EXPECT_THAT(refusal_with("scores", std::vector(259, std::numeric_limits<float>::quiet_NaN())),
              HasSubstr("not a number"));
  auto without_merges = TestVocabulary::byte_level("gpt-2", {});
  EXPECT_THAT(refusal(without_merges), HasSubstr("merges is missing"));
  auto without_bos = TestVocabulary::sentence_piece({}, "gemma4");
  without_bos.set("merges", Strings{"a b"});
  EXPECT_THAT(refusal(without_bos), HasSubstr("bos_token_id is missing"));
}

}  // namespace
}  // namespace clove::test
