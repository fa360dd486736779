#include "convert/conversion.h"

namespace clove::convert {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

const char* const kMetaspace =
    R"({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false})";

std::string splitting(std::string_view pattern) {
  return fmt::format(R"({{"type": "Sequence", "pretokenizers": [
      {{"type": "Split", "pattern": {{"Regex": "{}"}}, "behavior": "Isolated", "invert": false}},
      {{"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}}]}})",
                     pattern);
}

// The pattern of Llama 3 or of Qwen, as JSON spells it.
std::string word_pattern(const std::string& digits) {
  return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N})" + digits +
         R"(| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+)";
}

// A protocol buffer's field of fewer than 128 bytes.
std::string field(int number, const std::string& content) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} + content;
}

std::string piece(const std::string& text, float score, char type) {
  return field(1, field(1, text) + '\x15' + std::string(reinterpret_cast<const char*>(&score), 4) + '\x18' + type);
}

class ConvertTokenizer : public Conversion {
 protected:
  template <typename T>
  [[nodiscard]] std::vector<T> first(const std::string& key, size_t count) const {
    std::vector<T> items = file_->metadata().list<T>("tokenizer.ggml." + key);
    items.resize(std::min(count, items.size()));
    return items;
  }

  std::optional<std::string_view> identify(const std::string& pre_tokenizer) {
    model_.tokenizer["pre_tokenizer"] = pre_tokenizer;
    convert();
    return value<std::string_view>("tokenizer.ggml.pre");
  }
};

TEST_F(ConvertTokenizer, WritesByteLevelTokensAndTheirRoles) {
  model_.tokenizer_model["merges"] = R"([["a", "b"]])";
  model_.tokenizer["added_tokens"] = R"([{"id": 3, "content": "<s>", "special": true}, {"id": 4, "content": "<think>"},
                                         {"id": 5, "content": "<|stop|>"}, {"id": 272, "content": "<pad>"}])";
  model_.other_files["tokenizer_config.json"] = R"({"bos_token": {"content": "<s>"}, "pad_token": "<pad>",
      "added_tokens_decoder": {"7": {"content": "</s>", "special": true}}})";
  model_.other_files["generation_config.json"] = R"({"eos_token_id": [7, 5]})";
  model_.config["eos_token_id"] = "7";
  model_.config["pad_token_id"] = "-1";
  convert();
  EXPECT_EQ(value<std::string_view>("tokenizer.ggml.model"), "gpt2");
  EXPECT_EQ(first<std::string_view>("tokens", 999).size(), 272);
  EXPECT_THAT(first<std::string_view>("tokens", 8),
              ElementsAre("a", "b", "ab", "<s>", "<think>", "<|stop|>", "[PAD6]", "</s>"));
  EXPECT_THAT(first<int64_t>("token_type", 8), ElementsAre(1, 1, 1, 3, 4, 3, 5, 3));
  EXPECT_THAT(first<std::string_view>("merges", 9), ElementsAre("a b"));
  EXPECT_EQ(value<int64_t>("tokenizer.ggml.bos_token_id"), 3);
  EXPECT_EQ(value<int64_t>("tokenizer.ggml.eos_token_id"), 7);
  EXPECT_EQ(value<int64_t>("tokenizer.ggml.eot_token_id"), 5);
  EXPECT_EQ(value<int64_t>("tokenizer.ggml.padding_token_id"), std::nullopt);
  EXPECT_EQ(value<bool>("tokenizer.ggml.add_bos_token"), false);

  model_.tokenizer["post_processor"] = R"({"type": "Sequence", "processors": [{"type": "ByteLevel"},
      {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}]})";
  convert();
  EXPECT_EQ(value<bool>("tokenizer.ggml.add_bos_token"), true);
  EXPECT_EQ(value<bool>("tokenizer.ggml.add_eos_token"), false);
}

TEST_F(ConvertTokenizer, IdentifiesPreTokenizers) {
  EXPECT_EQ(identify(model_.tokenizer["pre_tokenizer"]), "gpt-2");
  EXPECT_EQ(identify(R"({"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": true},
                         {"type": "ByteLevel", "add_prefix_space": false, "use_regex": true}]})"),
            "smollm");
  model_.tokenizer["normalizer"] = R"({"type": "NFC"})";
  EXPECT_EQ(identify(splitting(word_pattern(""))), "qwen2");
  EXPECT_EQ(identify(splitting(word_pattern("{1,3}"))), "smaug-bpe");
  model_.tokenizer_model["ignore_merges"] = "true";
  EXPECT_EQ(identify(splitting(word_pattern("{1,3}"))), "llama-bpe");
}

TEST_F(ConvertTokenizer, RefusesWhatGgufCannotExpress) {
  test::Members& tokenizer = model_.tokenizer;
  EXPECT_THAT(refusal(tokenizer, "pre_tokenizer", splitting(word_pattern("{1,2}"))),
              HasSubstr("unknown pre-tokenizer ("));
  EXPECT_THAT(refusal(tokenizer, "pre_tokenizer", R"({"type": "ByteLevel", "add_prefix_space": true})"),
              HasSubstr("step 'ByteLevel'"));
  EXPECT_THAT(refusal(tokenizer, "pre_tokenizer", kMetaspace), HasSubstr("neither byte fallback"));
  EXPECT_THAT(refusal(tokenizer, "normalizer", R"({"type": "Lowercase"})"), HasSubstr("step 'Lowercase'"));
  EXPECT_THAT(refusal(tokenizer, "added_tokens", R"([{"id": 9, "content": "a"}])"), HasSubstr("two ids for 'a'"));
  EXPECT_THAT(refusal(model_.tokenizer_model, "type", R"("Unigram")"), HasSubstr("a Unigram model"));
  EXPECT_THAT(refusal(model_.tokenizer_model, "vocab", R"({"a": 272})"), HasSubstr("vocab_size of 272"));
  EXPECT_THAT(refusal(model_.tokenizer_model, "merges", R"(["ab"])"), HasSubstr("pairs of tokens"));
  EXPECT_THAT(test::error_of([&] { convert("f16", "tokenizer.json"); }), HasSubstr("neither tokenizer.json nor"));
}

TEST_F(ConvertTokenizer, DerivesSentencePieceScoresFromMerges) {
  test::Members vocabulary = {{"<unk>", "0"}, {"ab", "1"}, {"▁a", "2"}, {"▁", "3"}, {"a", "260"}, {"b", "261"}};
  for (int byte = 0; byte < 256; ++byte) vocabulary[fmt::format("<0x{:02X}>", byte)] = std::to_string(4 + byte);
  model_.tokenizer_model = {
      {"byte_fallback", "true"}, {"vocab", test::to_json(vocabulary)}, {"merges", R"(["▁ a", "a b"])"}};
  model_.tokenizer["pre_tokenizer"] = kMetaspace;
  convert();
  EXPECT_EQ(value<std::string_view>("tokenizer.ggml.model"), "llama");
  EXPECT_THAT(first<double>("scores", 3), ElementsAre(-1e9, -1, 0));
  EXPECT_THAT(first<int64_t>("token_type", 5), ElementsAre(2, 1, 1, 1, 6));
  EXPECT_EQ(value<bool>("tokenizer.ggml.add_space_prefix"), true);

  model_.tokenizer = {{"normalizer", R"({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})"}};
  convert();
  EXPECT_EQ(value<bool>("tokenizer.ggml.add_space_prefix"), false);
}

TEST_F(ConvertTokenizer, ReadsTokenizerModel) {
  std::string pieces = piece("<unk>", 0, 2) + piece("<s>", 0, 3) + piece("▁a", -2.5, 1);
  for (int byte = 0; byte < 256; ++byte) pieces += piece(fmt::format("<0x{:02X}>", byte), 0, 6);
  const std::string bpe = field(2, "\x18\x02");
  const std::string keeps_spaces = field(3, "\x20\x00"s);
  model_.other_files["tokenizer.model"] = pieces + bpe + keeps_spaces;
  model_.config["bos_token_id"] = "1";
  convert("f16", "tokenizer.json");
  EXPECT_THAT(first<std::string_view>("tokens", 4), ElementsAre("<unk>", "<s>", "▁a", "<0x00>"));
  EXPECT_THAT(first<double>("scores", 4), ElementsAre(0, 0, -2.5, 0));
  EXPECT_THAT(first<int64_t>("token_type", 4), ElementsAre(2, 3, 1, 6));
  EXPECT_EQ(value<bool>("tokenizer.ggml.add_bos_token"), true);

  model_.tokenizer_model["byte_fallback"] = "true";
  const auto with = [&](const std::string& content) { return refusal(model_.other_files, "tokenizer.model", content); };
  EXPECT_THAT(with(pieces + keeps_spaces), HasSubstr("other than BPE"));
  EXPECT_THAT(with(pieces + bpe), HasSubstr("a SentencePiece normalizer"));
  EXPECT_THAT(with(pieces.substr(0, 20)), HasSubstr("tokenizer.model is cut short"));
}

TEST_F(ConvertTokenizer, FindsChatTemplates) {
  model_.other_files["tokenizer_config.json"] =
      R"({"chat_template": [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]})";
  convert();
  EXPECT_EQ(value<std::string_view>("tokenizer.chat_template"), "plain");
  EXPECT_EQ(value<std::string_view>("tokenizer.chat_template.tool_use"), "tools");

  model_.other_files["chat_template.jinja"] = "\uFEFFone\r\ntwo";
  convert();
  EXPECT_EQ(value<std::string_view>("tokenizer.chat_template"), "one\ntwo");
}

}  // namespace
}  // namespace clove::convert
