#include "gguf/file.h"

#include <gmock/gmock.h>

#include <cstring>
#include <numeric>
#include <random>

#include "gguf/split_name.h"
#include "gguf/writer.h"
#include "support/helpers.h"

namespace clove::gguf {
namespace {

using namespace std::string_literals;
using test::error_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<uint8_t> counting(size_t size, uint8_t first = 0) {
  std::vector<uint8_t> bytes(size);
  std::iota(bytes.begin(), bytes.end(), first);
  return bytes;
}

template <typename... Fields>
std::string raw(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return bytes;
}

std::string raw_string(const std::string& text) { return raw(uint64_t{text.size()}) + text; }
std::string raw_header(uint64_t tensors, uint64_t keys) { return "GGUF" + raw(3U, tensors, keys); }

std::string raw_matrix(const std::string& name, uint64_t columns, uint64_t rows, uint32_t type, uint64_t offset) {
  return raw_string(name) + raw(2U, columns, rows, type, offset);
}

class GgufFile : public testing::Test {
 protected:
  // Its last tensor has 12 bytes, and padding after them.
  std::string sample(uint32_t alignment = kDefaultAlignment) {
    Writer writer(alignment);
    writer.set("name", "tiny");
    writer.set("words", std::vector<std::string>{"a", "", "ccc"});
    writer.add_tensor("matrix", Format::q8_0, {32, 2}, counting(68));
    writer.add_tensor("vector", Format::f32, {3}, counting(12, 100));
    writer.write(folder_ / "sample.gguf");
    return read_file(folder_ / "sample.gguf");
  }

  File open(const std::string& content) { return File(folder_.write("model.gguf", content)); }

  File open(const Writer& writer) {
    writer.write(folder_ / "model.gguf");
    return File(folder_ / "model.gguf");
  }

  std::string refusal(const std::string& content) {
    return error_of([&] { open(content); });
  }

  void expect_sample(const std::string& content) {
    const File file = open(content);
    EXPECT_EQ(file.metadata().get<std::string_view>("name"), "tiny");
    EXPECT_THAT(file.metadata().list<std::string_view>("words"), ElementsAre("a", "", "ccc"));
    ASSERT_THAT(file.tensor_names(), ElementsAre("matrix", "vector"));
    EXPECT_EQ(file.find_tensor("matrix")->format, Format::q8_0);
    EXPECT_THAT(file.find_tensor("matrix")->shape, ElementsAre(32, 2, 1, 1));
    EXPECT_EQ(as_text(file.find_tensor("matrix")->data), as_text(counting(68)));
    EXPECT_EQ(as_text(file.find_tensor("vector")->data), as_text(counting(12, 100)));
    EXPECT_EQ(file.find_tensor("absent"), nullptr);
  }

  // Part `number` of three, with one tensor.
  std::filesystem::path write_part(uint16_t number, const std::string& tensor, int32_t tensor_count = 3) {
    Writer writer;
    writer.set("split.no", static_cast<uint16_t>(number - 1));
    writer.set("split.count", uint16_t{3});
    writer.set("split.tensors.count", tensor_count);
    writer.add_tensor(tensor, Format::f32, {1}, counting(4, number));
    std::filesystem::path path = folder_ / fmt::format("m-{:05}-of-00003.gguf", number);
    writer.write(path);
    return path;
  }

  test::TempFolder folder_;
};

TEST_F(GgufFile, WriterLaysOutBytesAsTheSpecificationSays) {
  Writer writer;
  writer.set("k", std::vector<int16_t>{-1, 2});
  writer.add_tensor("t", Format::f16, {2, 1}, counting(4, 1));
  writer.write(folder_ / "out.gguf");
  std::string expected = raw_header(1, 1) + raw_string("k") + raw(9U, 3U, uint64_t{2}, int16_t{-1}, int16_t{2}) +
                         raw_matrix("t", 2, 1, 1, 0);
  expected.resize(96);
  expected += "\1\2\3\4";
  expected.resize(128);
  EXPECT_EQ(read_file(folder_ / "out.gguf"), expected);
}

TEST_F(GgufFile, WriterLeavesNoFileAfterAFailure) {
  Writer writer;
  writer.add_tensor("t", Format::f32, {2}, counting(4));
  EXPECT_THAT(error_of([&] { writer.write(folder_ / "out.gguf"); }), HasSubstr("given 4 bytes, and its shape needs 8"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST_F(GgufFile, ReadsEveryValidLayout) {
  const std::string content = sample();
  expect_sample(content);
  expect_sample(content.substr(0, content.size() - 20));
  expect_sample(std::string(content).replace(4, 4, raw(2U)));
  expect_sample(sample(64));
  expect_sample(sample(8));
  EXPECT_THAT(open(raw_header(0, 0)).tensor_names(), ElementsAre());
}

TEST_F(GgufFile, RefusesACutAtEveryLength) {
  const std::string content = sample();
  EXPECT_THAT(refusal(""), HasSubstr("is empty"));
  for (size_t size = 1; size < content.size() - 20; ++size) {
    EXPECT_THAT(refusal(content.substr(0, size)), AllOf(HasSubstr("model.gguf is cut short"), HasSubstr("download")));
  }
}

TEST_F(GgufFile, DamageGivesAnErrorOrTensorsWithinTheFile) {
  const std::string content = sample();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = content;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      const File file = open(damaged);
      for (const std::string_view name : file.tensor_names()) {
        EXPECT_THAT(damaged, HasSubstr(std::string(as_text(file.find_tensor(name)->data))));
      }
    } catch (const Error& error) {
      EXPECT_EQ(std::strchr(error.what(), '\n'), nullptr);
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST_F(GgufFile, NamesWhatWasSavedInPlaceOfAModel) {
  EXPECT_THAT(refusal("\xEF\xBB\xBF\r\n<!DOCTYPE html><html>"), HasSubstr("is an HTML page"));
  EXPECT_THAT(refusal("version https://git-lfs.github.com/spec/v1\noid sha256:"), HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal(raw_string(R"({"a":{}})")), HasSubstr("clove convert"));
  EXPECT_THAT(refusal("PK\3\4 and so on"), HasSubstr("not a GGUF file (it starts with 'PK\\x03\\x04')"));
  EXPECT_THAT(refusal("GGUF\0\0\0\3"s), HasSubstr("big-endian"));
  EXPECT_THAT(refusal("GGUF" + raw(1U)), HasSubstr("version 1"));
  EXPECT_THAT(refusal("GGUF" + raw(4U)), HasSubstr("version 4"));
}

TEST_F(GgufFile, RefusesCorruptMetadata) {
  const std::string key = raw_header(0, 1) + raw_string("k");
  const std::string pair = raw_string("a\nb") + raw(4U, 1U);
  EXPECT_THAT(refusal(raw_header(0, ~0ULL)), HasSubstr("metadata keys"));
  EXPECT_THAT(refusal(raw_header(0, 1) + raw(~0ULL)), HasSubstr("cut short"));
  EXPECT_THAT(refusal(key + raw(13U)), HasSubstr("unknown type 13"));
  EXPECT_THAT(refusal(key + raw(9U, 10U, 1ULL << 61, 0ULL)), HasSubstr("cut short"));
  EXPECT_THAT(refusal(raw_header(0, 2) + pair + pair), HasSubstr("'a\\x0ab' appears twice"));
  for (const uint32_t alignment : {0U, 48U}) {
    EXPECT_THAT(refusal(raw_header(0, 1) + raw_string("general.alignment") + raw(4U, alignment)),
                HasSubstr("alignment"));
  }
  std::string nested = key + raw(9U);
  for (int depth = 0; depth < 100; ++depth) nested += raw(9U, 1ULL);
  EXPECT_THAT(refusal(nested), HasSubstr("nested"));
}

TEST_F(GgufFile, SkipsAListOfLists) {
  const File file = open(raw_header(0, 2) + raw_string("nested") + raw(9U, 9U, 1ULL, 4U, 2ULL, 7U, 8U) +
                         raw_string("after") + raw(4U, 5U));
  EXPECT_EQ(file.metadata().get<int64_t>("after"), 5);
  EXPECT_THAT(error_of([&] { return file.metadata().list<int64_t>("nested"); }), HasSubstr("is a list"));
}

TEST_F(GgufFile, RefusesCorruptTensors) {
  const auto with = [&](uint64_t count, const std::string& tensors) {
    return refusal(raw_header(count, 0) + tensors + std::string(256, '\0'));
  };
  EXPECT_THAT(with(~0ULL, ""), HasSubstr("tensors, and the limit"));
  EXPECT_THAT(with(1, raw_string("t") + raw(5U)), HasSubstr("5 dimensions"));
  EXPECT_THAT(with(1, raw_matrix("t", 1ULL << 32, 1ULL << 32, 0, 0)), HasSubstr("impossible size"));
  EXPECT_THAT(with(1, raw_matrix("t", 33, 1, 8, 0)), HasSubstr("do not fill q8_0 blocks"));
  EXPECT_THAT(with(1, raw_matrix("t", 1, 1, 0, 4)), HasSubstr("not aligned"));
  EXPECT_THAT(with(1, raw_matrix("t", 16, 1, 0, ~31ULL)), HasSubstr("cut short"));
  EXPECT_THAT(with(2, raw_matrix("a", 16, 1, 0, 0) + raw_matrix("b", 1, 1, 0, 32)), HasSubstr("'b' overlaps"));
  EXPECT_THAT(with(2, raw_matrix("a", 1, 1, 0, 0) + raw_matrix("a", 1, 1, 0, 32)), HasSubstr("'a' appears twice"));
}

TEST_F(GgufFile, AnUnknownFormatMattersOnlyWhenItsTensorIsUsed) {
  const File file = open(raw_header(3, 0) + raw_matrix("used", 1, 1, 0, 0) + raw_matrix("v.0", 256, 1, 16, 32) +
                         raw_matrix("v.1", 256, 1, 999, 128) + std::string(256, '\0'));
  EXPECT_EQ(file.find_tensor("used")->data.size(), 4);
  EXPECT_THAT(error_of([&] { return file.find_tensor("v.0"); }), AllOf(HasSubstr("iq2_xxs"), HasSubstr("Q4_K_M")));
  EXPECT_THAT(error_of([&] { return file.find_tensor("v.1"); }), HasSubstr("number 999"));
}

TEST_F(GgufFile, ReadsIntegersOfAnyWidth) {
  Writer writer;
  writer.set("0", uint8_t{200});
  writer.set("1", int8_t{-100});
  writer.set("2", uint16_t{60'000});
  writer.set("3", int16_t{-30'000});
  writer.set("4", uint32_t{4'000'000'000});
  writer.set("5", int32_t{-2'000'000'000});
  writer.set("6", uint64_t{1} << 40);
  writer.set("7", -(int64_t{1} << 40));
  const std::vector<int64_t> expected = {200,           -100,           60'000,    -30'000,
                                         4'000'000'000, -2'000'000'000, 1LL << 40, -(1LL << 40)};
  const File file = open(writer);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(file.metadata().get<int64_t>(std::to_string(i)), expected[i]);
    EXPECT_EQ(file.metadata().get<double>(std::to_string(i)), expected[i]);
  }
}

TEST_F(GgufFile, ReadsOtherValuesAndNamesAWrongKind) {
  Writer writer;
  writer.set("one", 8U);
  writer.set("per_layer", std::vector<uint8_t>{8, 4});
  writer.set("float", 0.5F);
  writer.set("double", 0.1);
  writer.set("flags", std::vector<bool>{true, false});
  writer.set("huge", ~uint64_t{0});
  const File file = open(writer);
  const Metadata& metadata = file.metadata();
  EXPECT_THAT(metadata.list<int64_t>("one"), ElementsAre(8));
  EXPECT_THAT(metadata.list<int64_t>("per_layer"), ElementsAre(8, 4));
  EXPECT_THAT(metadata.list<bool>("flags"), ElementsAre(true, false));
  EXPECT_THAT(metadata.list<double>("absent"), ElementsAre());
  EXPECT_EQ(metadata.get<double>("float"), 0.5);
  EXPECT_EQ(metadata.get<double>("double"), 0.1);
  EXPECT_EQ(metadata.find<bool>("absent"), std::nullopt);
  EXPECT_THAT(error_of([&] { return metadata.get<bool>("absent"); }), HasSubstr("lacks the key absent"));
  EXPECT_THAT(error_of([&] { return metadata.get<int64_t>("float"); }), HasSubstr("float is a real number"));
  EXPECT_THAT(error_of([&] { return metadata.get<int64_t>("per_layer"); }), HasSubstr("per_layer is a list"));
  EXPECT_THAT(error_of([&] { return metadata.get<std::string_view>("one"); }), HasSubstr("not a string"));
  EXPECT_THAT(error_of([&] { return metadata.get<int64_t>("huge"); }), HasSubstr("too large"));
}

TEST_F(GgufFile, AnyPartOpensASplitModel) {
  for (const auto& path : {write_part(1, "a"), write_part(2, "b"), write_part(3, "c")}) {
    const File file(path);
    EXPECT_EQ(file.metadata().get<int64_t>("split.no"), 0);
    ASSERT_THAT(file.tensor_names(), ElementsAre("a", "b", "c"));
    EXPECT_EQ(as_text(file.find_tensor("c")->data), "\3\4\5\6");
  }
}

TEST_F(GgufFile, NamesAMissingOrForeignPart) {
  const auto first = write_part(1, "a");
  const auto split_refusal = [&] { return error_of([&] { File{first}; }); };
  write_part(3, "c");
  EXPECT_THAT(split_refusal(), HasSubstr("m-00002-of-00003.gguf, part 2 of 3, is missing"));
  folder_.write("m-00002-of-00003.gguf", read_file(first));
  EXPECT_THAT(split_refusal(), HasSubstr("m-00002-of-00003.gguf is not part 2"));
  write_part(2, "b", 4);
  EXPECT_THAT(split_refusal(), HasSubstr("m-00002-of-00003.gguf is not part 2"));
  write_part(2, "a");
  EXPECT_THAT(split_refusal(), HasSubstr("'a' appears twice"));
  EXPECT_THAT(refusal(read_file(first)), HasSubstr("restore the parts' names"));
}

TEST(SplitName, TakesOnlyTheExactForm) {
  EXPECT_EQ(SplitName::parse("q/m-00002-of-00012.gguf").value_or(SplitName{}).sibling(11), "q/m-00011-of-00012.gguf");
  for (const char* name : {"m.gguf", "m-00000-of-00002.gguf", "m-00003-of-00002.gguf", "m-0000x-of-00002.gguf"}) {
    EXPECT_FALSE(SplitName::parse(name)) << name;
  }
}

}  // namespace
}  // namespace clove::gguf
