#include <random>

#include "test_vocabulary.h"
#include "text/pair_merger.h"

namespace clove::test {
namespace {

std::string round_trip(const text::Tokenizer& tokenizer, std::string_view text) {
  std::string printed;
  for (const text::Token token : tokenizer.encode(text)) printed += tokenizer.piece(token);
  return printed;
}

// The definition of merging, in quadratic time.
template <typename RankOf>
Strings merge_plainly(std::string_view word, const RankOf& rank_of) {
  Strings parts;
  for (const char letter : word) parts.emplace_back(1, letter);
  while (true) {
    std::optional<std::pair<size_t, size_t>> best;
    for (size_t at = 1; at < parts.size(); ++at) {
      const std::optional<size_t> rank = rank_of(parts[at - 1], parts[at]);
      if (rank && (!best || *rank < best->first)) best = {*rank, at};
    }
    if (!best) return parts;
    parts[best->second - 1] += parts[best->second];
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(best->second));
  }
}

TEST(PairMerger, AgreesWithTheDefinitionOnRandomRanksWithTies) {
  std::mt19937 random(1);
  text::PairMerger merger;
  for (int round = 0; round < 2000; ++round) {
    const auto rank_of = [&](std::string_view left, std::string_view right) {
      const size_t rank = std::hash<std::string>()(fmt::format("{} {} {}", round, left, right)) % 6;
      return rank < 4 ? std::optional(rank) : std::nullopt;
    };
    std::string word(random() % 24, ' ');
    for (char& letter : word) letter = static_cast<char>('a' + random() % 3);
    Strings parts;
    merger.merge(word, rank_of, [&](std::string_view part) { parts.emplace_back(part); });
    ASSERT_EQ(parts, merge_plainly(word, rank_of)) << word;
  }
}

TEST(SentencePiece, JoinsTheMostLikelyPairFirstAndTheLeftmostAmongEquals) {
  auto vocabulary = TestVocabulary::sentence_piece({"bc", "ab", "aa", "a", "b", "c", "▁"});
  EXPECT_EQ(vocabulary.encode("abc aaa"), (Strings{"▁", "a", "bc", "▁", "aa", "a"}));
}

TEST(SentencePiece, JoinsAcrossSpacesWhereATokenDoes) {
  auto vocabulary = TestVocabulary::sentence_piece({"a▁", "a▁b", "▁▁", "▁", "a", "b"});
  EXPECT_EQ(vocabulary.encode(" a b b"), (Strings{"▁▁", "a▁b", "▁", "b"}));
}

TEST(SentencePiece, PutsASpaceBeforeEachStretchOfTextUnlessTheFileSaysNo) {
  auto vocabulary = TestVocabulary::sentence_piece({"▁a", "a"});
  EXPECT_EQ(vocabulary.encode(""), Strings{});
  EXPECT_EQ(vocabulary.encode("a</s>a"), (Strings{"▁a", "</s>", "▁a"}));
  vocabulary.set("add_space_prefix", false);
  EXPECT_EQ(vocabulary.encode("a</s>a"), (Strings{"a", "</s>", "a"}));
}

TEST(SentencePiece, FallsBackToBytes) {
  auto vocabulary = TestVocabulary::sentence_piece({"▁"});
  EXPECT_EQ(vocabulary.encode("é\n\xF0\x9F"), (Strings{"▁", "<0xC3>", "<0xA9>", "<0x0A>", "<0xF0>", "<0x9F>"}));
  EXPECT_EQ(round_trip(vocabulary.load(), "é \xFF"), " é \xFF");
}

TEST(SentencePiece, FallsBackToTheUnknownTokenWithoutByteTokens) {
  TestVocabulary vocabulary("llama");
  vocabulary.add("▁");
  vocabulary.set("unknown_token_id", vocabulary.add("<unk>", text::TokenKind::unknown));
  EXPECT_EQ(vocabulary.encode("x", {}), (Strings{"<unk>", "▁", "<unk>"}));  // the default BOS is token 1
}

TEST(ByteLevel, FollowsTheMergesWithinWordsOnly) {
  auto vocabulary = TestVocabulary::byte_level("gpt-2", {"c Ġ", "b c", "a b", "Ġ a"});
  EXPECT_EQ(vocabulary.encode("abc abc ab"), (Strings{"a", "bc", "Ġa", "bc", "Ġ", "ab"}));
}

TEST(ByteLevel, TakesAWholeWordOnlyWhereThePreTokenizerSaysSo) {
  auto vocabulary = TestVocabulary::byte_level("llama-bpe", {"a b"});
  vocabulary.add("abc");
  EXPECT_EQ(vocabulary.encode("abc"), Strings{"abc"});
  vocabulary.set("pre", "smaug-bpe");
  EXPECT_EQ(vocabulary.encode("abc"), (Strings{"ab", "c"}));
}

TEST(ByteLevel, PrintsWhatItRead) {
  auto vocabulary = TestVocabulary::byte_level("qwen2", {"Ã ©"});
  std::string text = "é ÿ\u00AD中🦙";
  for (int byte = 0; byte < 128; ++byte) text += static_cast<char>(byte);
  EXPECT_EQ(round_trip(vocabulary.load(), text), text);
}

TEST(ByteLevel, ReplacesEachStrayByte) {
  auto vocabulary = TestVocabulary::byte_level("qwen2", {"a b"});
  EXPECT_EQ(round_trip(vocabulary.load(), "a\xFF-\xE2\x82-\xED\xA0\x80-\xF0"), "a�-��-���-�");
}

TEST(ByteLevel, DropsAByteThatHasNoToken) {
  TestVocabulary vocabulary("gpt2");
  vocabulary.set("pre", "smollm");
  vocabulary.set("merges", Strings{"a a"});
  vocabulary.add("a");
  EXPECT_EQ(vocabulary.encode("aa\x04"), (Strings{"a", "a"}));
}

TEST(Gemma, FollowsTheMergesAcrossSpacesAndAddsNone) {
  auto vocabulary = TestVocabulary::gemma({"abc", "a", "c", "▁"}, {"b c", "a b", "é ▁", "é▁ a"});
  vocabulary.set("add_space_prefix", true);
  EXPECT_EQ(vocabulary.encode("abc é a"), (Strings{"a", "bc", "▁", "é▁a"}));
}

TEST(Gemma, JoinsNewlinesOnlyToEachOther) {
  auto vocabulary = TestVocabulary::gemma({"a", "\n"}, {"a \n", "\n a", "\n \n"});
  EXPECT_EQ(vocabulary.encode("a\na\n\n\na"), (Strings{"a", "\n", "a", "\n\n", "\n", "a"}));
}

TEST(Gemma, TakesARunOfNewlinesWholeIfItIsAToken) {
  auto vocabulary = TestVocabulary::gemma({"a", "\n", "\n\n"}, {"a a"});
  EXPECT_EQ(vocabulary.encode("\n\na\n\n\n"), (Strings{"\n\n", "a", "\n", "\n", "\n"}));
}

TEST(Gemma, FallsBackToBytesAndReplacesStrayOnes) {
  auto vocabulary = TestVocabulary::gemma({}, {"▁ a"});
  EXPECT_EQ(vocabulary.encode("é a"), (Strings{"<0xC3>", "<0xA9>", "▁a"}));
  EXPECT_EQ(round_trip(vocabulary.load(), "é a\n\xE2\x82"), "é a\n��");
}

TEST(Gemma, PassesOverMergesThatAreNoPairs) {
  auto vocabulary = TestVocabulary::gemma({"a", "b", "ab", "ba"}, {});
  vocabulary.set("merges", Strings{"", " ", "ab", "a ", " b", "b a"});
  EXPECT_EQ(vocabulary.encode("aba"), (Strings{"a", "ba"}));
}

TEST(Schemes, EncodeALongRun) {
  const std::string run(1 << 18, 'a');
  EXPECT_EQ(TestVocabulary::byte_level("gpt-2", {"a a", "aa aa"}).encode(run), Strings(1 << 16, "aaaa"));
  EXPECT_EQ(TestVocabulary::gemma({}, {"a a", "aa aa"}).encode(run), Strings(1 << 16, "aaaa"));
  auto vocabulary = TestVocabulary::sentence_piece({"aa", "aaaa"});
  vocabulary.set("add_space_prefix", false);
  EXPECT_EQ(vocabulary.encode(run), Strings(1 << 16, "aaaa"));
}

}  // namespace
}  // namespace clove::test
