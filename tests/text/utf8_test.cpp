#include <gmock/gmock.h>

#include <random>

#include "support/helpers.h"
#include "text/text_file.h"
#include "text/utf8.h"
#include "text/utf8_stream.h"

namespace clove::text {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;

std::string stream_in_pieces(std::string_view bytes, size_t piece_size) {
  Utf8Stream stream;
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += piece_size) text += stream.push(bytes.substr(at, piece_size));
  return text + stream.finish();
}

TEST(Utf8Stream, HoldsBackAnEmojiUntilItsLastByte) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0"), "a");
  EXPECT_EQ(stream.push("\x9F"), "");
  EXPECT_EQ(stream.push("\xA6"), "");
  EXPECT_EQ(stream.push("\x99!"), "🦙!");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Utf8Stream, StartsAnewAfterACutCharacter) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("\xE2\x82"), "");
  EXPECT_EQ(stream.finish(), "�");
  EXPECT_EQ(stream.push("\xAC"), "�");
}

// The examples of section 3.9 of the Unicode standard.
TEST(Utf8Stream, ReplacesEachMaximalInvalidPart) {
  EXPECT_EQ(stream_in_pieces("\xC0\xAF\xE0\x80\xBF\xF0\x81\x82\x41", 1), "��������A");
  EXPECT_EQ(stream_in_pieces("\xED\xA0\x80\xED\xBF\xBF\xED\xAF\x41", 1), "��������A");
  EXPECT_EQ(stream_in_pieces("\xF4\x91\x92\x93\xFF\x41\x80\xBF\x42", 1), "�����A��B");
  EXPECT_EQ(stream_in_pieces("\xE1\x80\xE2\xF0\x91\x92\xF1\xBF\x41", 1), "����A");
}

TEST(Utf8Stream, KeepsTheEdgesOfEachValidRange) {
  constexpr std::string_view kEdges = "\0\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF"sv;
  EXPECT_EQ(stream_in_pieces(kEdges, 1), kEdges);
}

TEST(Utf8Stream, GivesTheSameValidTextHoweverTheBytesAreCut) {
  std::mt19937 random(1);
  std::string bytes(20000, ' ');
  for (char& byte : bytes) byte = static_cast<char>(0x70 + random() % 0x90);
  const std::string whole = stream_in_pieces(bytes, bytes.size());
  EXPECT_EQ(valid_prefix(whole), whole);
  for (const size_t piece_size : {1, 2, 3, 7}) EXPECT_EQ(stream_in_pieces(bytes, piece_size), whole);
}

std::string read_text(std::string_view content) { return read_text_file(test::TempFolder().write("a.txt", content)); }

std::string refusal(std::string_view content) {
  return test::error_of([&] { return read_text(content); });
}

TEST(TextFile, DropsTheByteOrderMarkAndTheCrOfCrLf) {
  EXPECT_EQ(read_text("\uFEFFé\r\n\r\nb\rc\uFEFF\r"), "é\n\nb\rc\uFEFF\r");
  EXPECT_EQ(read_text(""), "");
}

TEST(TextFile, RefusesOtherEncodingsWithCauseAndPlace) {
  EXPECT_THAT(refusal("\xFF\xFEh\0"sv), HasSubstr("a.txt is UTF-16"));
  EXPECT_THAT(refusal("\xFE\xFF\0h"sv), HasSubstr("a.txt is UTF-16"));
  EXPECT_THAT(refusal("\xFF\xFE\0\0h\0\0\0"sv), HasSubstr("a.txt is UTF-32"));
  EXPECT_THAT(refusal("h\0i\0"sv), HasSubstr("zero byte in line 1 (offset 1)"));
  EXPECT_THAT(refusal("one\ncaf\xE9!"), HasSubstr("byte 0xE9 in line 2, offset 7"));
  EXPECT_THAT(refusal("\xF0\x9F"), HasSubstr("byte 0xF0 in line 1, offset 0"));
}

}  // namespace
}  // namespace clove::text
