// The patterns are those of the publishers' tokenizer.json files, with two kinds of change. Where llama.cpp reads one
// differently, its reading stands, since that is what GGUF files are made and judged with. Where one would take
// quadratic time on a long run, it is restated. Both are noted in place.
#include "text/pre_tokenizers.h"

#include <algorithm>
#include <initializer_list>

namespace clove::text {
namespace {

// Only ASCII letters fold: `(?i)` would let U+017F pass for an "s".
constexpr const char* kContraction = "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])";
constexpr const char* kWord = R"([^\r\n\p{L}\p{N}]?\p{L}+)";
constexpr const char* kDigit = R"(\p{N})";
constexpr const char* kUpToThreeDigits = R"(\p{N}{1,3})";
constexpr const char* kNumber = R"(\p{N}+)";
constexpr const char* kThreeAsciiDigits = "[0-9]{3}";
constexpr const char* kSigns = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr const char* kSignsAndSlashes = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";
constexpr const char* kSpaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kGpt2 = R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* kBloom = R"( ?[^(\s|.,!?\x{2026}\x{3002}\x{FF0C}\x{3001}\x{964}\x{6D4}\x{60C})]+)";
constexpr const char* kChineseAndKana = R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)";

// llama.cpp: only ASCII letters have a case, and a combining mark ends the word.
constexpr const char* kCasedWord = R"([^\r\n\p{L}\p{N}]?(?:[^\P{L}a-z]*[^\P{L}A-Z]+|[^\P{L}a-z]+[^\P{L}A-Z]*))";

// llama.cpp: white space never falls in a range of characters past ASCII.
constexpr const char* kDeepSeekAsian = R"((?:(?!\s)[\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}])++)";
constexpr const char* kDeepSeekSigns =
    R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3001}\x{3002}]+)";
constexpr const char* kDeepSeekLetters =
    R"(\s?[A-Za-z\xB5\xC0-\xD6\xD8-\xF6\xF8-\x{1BA}\x{1BC}-\x{1BF}\x{1C4}-\x{293}\x{295}-\x{2AF}\x{370}-\x{373})"
    R"(\x{376}\x{377}\x{37B}-\x{37D}\x{37F}\x{386}\x{388}-\x{38A}\x{38C}\x{38E}-\x{3A1}\x{3A3}-\x{3F5}\x{3F7}-\x{481})"
    R"(\x{48A}-\x{52F}\x{531}-\x{556}\x{10A0}-\x{10C5}\x{13A0}-\x{13F5}\x{13F8}-\x{13FD}\x{1C90}-\x{1CBA})"
    R"(\x{1CBD}-\x{1CBF}\x{1D00}-\x{1D2B}\x{1D6B}-\x{1D77}\x{1D79}-\x{1D9A}\x{1E00}-\x{1F15}\x{1F18}-\x{1F1D})"
    R"(\x{1F20}-\x{1F45}\x{1F48}-\x{1F4D}\x{1F50}-\x{1F57}\x{1F59}\x{1F5B}\x{1F5D}\x{1F5F}-\x{1F7D}\x{1F80}-\x{1FB4})"
    R"(\x{1FB6}-\x{1FBC}\x{1FBE}\x{1FC2}-\x{1FC4}\x{1FC6}-\x{1FCC}\x{1FD0}-\x{1FD3}\x{1FD6}-\x{1FDB}\x{1FE0}-\x{1FEC})"
    R"(\x{1FF2}-\x{1FF4}\x{1FF6}-\x{1FFC}\x{2102}\x{2107}\x{210A}-\x{2113}\x{2115}\x{2119}-\x{211D}\x{2124}\x{2126})"
    R"(\x{2128}\x{212A}-\x{212D}\x{212F}-\x{2134}\x{2139}\x{213C}-\x{213F}\x{2145}-\x{2149}\x{214E}\x{2183}\x{2184})"
    R"(\x{2C00}-\x{2C7B}\x{2C7E}-\x{2CE4}\x{2CEB}-\x{2CEE}\x{2CF2}\x{2CF3}\x{A640}-\x{A66D}\x{A680}-\x{A69B})"
    R"(\x{A722}-\x{A76F}\x{A771}-\x{A787}\x{A78B}-\x{A78E}\x{AB70}-\x{ABBF}\x{FB00}-\x{FB06}\x{FB13}-\x{FB17})"
    R"(\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A}\x{10400}-\x{1044F}\x{104B0}-\x{104D3}\x{104D8}-\x{104FB})"
    R"(\x{10C80}-\x{10CB2}\x{10CC0}-\x{10CF2}\x{118A0}-\x{118DF}\x{1E900}-\x{1E943}]+)";
// Restated: it is tried only where a run of spaces starts.
constexpr const char* kTrailingSpaces = R"((?<!\s)\s++\z)";

// llama.cpp: "~" is not a symbol.
constexpr const char* kDeepSeek3Words =
    R"([!-/:-@\[-`{-~][A-Za-z]+|(?:~|[^\r\n\p{L}\p{P}\p{S}])?[\p{L}\p{M}]+| ?(?:(?!~)[\p{P}\p{S}])++[\r\n]*)";

// Restated: a run of spaces is searched for a line break once, not again for each 512 of them.
constexpr const char* kJais2Spaces = R"((?:(?<!\s)|(?<=[\r\n]))\s*[\r\n]+|)"
                                     R"((?:\s{512}|\s{256}|\s{128}|\s{64}|\s{32}|\s{16}|\s{8}|\s{4}|\s{1,2})(?!\S)|\s)";

// Restated without nested repeats: letters with their marks, and single spaces between them.
constexpr const char* kExaonePhrase = R"([^\r\n\p{L}\p{N}]?\p{L}(?:[\p{L}\p{M}]| \p{L})*+)";

// A pattern that tries each of `alternatives` in turn.
std::string first_of(std::initializer_list<std::string_view> alternatives) {
  std::string pattern;
  for (const std::string_view alternative : alternatives)
    pattern.append(pattern.empty() ? "" : "|").append(alternative);
  return pattern;
}

std::vector<PreTokenizer> make_table() {
  const std::string gpt4 = first_of({kContraction, kWord, kUpToThreeDigits, kSigns, kSpaces});
  const std::string cased_word_with_contraction = std::string(kCasedWord) + "(?:" + kContraction + ")?";
  return {
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "lfm2"},
       .patterns = {gpt4},
       .whole_words = true,
       .add_bos = true},
      {.names = {"dbrx", "smaug-bpe", "glm4", "chatglm-bpe"}, .patterns = {gpt4}},
      {.names = {"qwen2", "deepseek-r1-qwen", "stablelm2", "megrez", "hunyuan", "solar-open", "kormo", "f2llmv2",
                 "grok-2", "bailingmoe", "bailingmoe2", "llada-moe"},
       .patterns = {first_of({kContraction, kWord, kDigit, kSigns, kSpaces})}},
      {.names = {"qwen35"},
       .patterns = {first_of({kContraction, R"([^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+)", kDigit,
                              R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)", kSpaces})}},
      {.names = {"seed-coder"},
       .patterns = {first_of({kContraction, kWord, kDigit, R"( ?[^\s\p{L}\p{N}]+)", kSpaces})}},
      {.names = {"minicpm5"}, .patterns = {kUpToThreeDigits, gpt4}, .whole_words = true},
      {.names = {"jais-2"}, .patterns = {first_of({kContraction, kWord, kUpToThreeDigits, kSigns, kJais2Spaces})}},
      {.names = {"exaone-moe"},
       .patterns = {first_of({kContraction, kExaonePhrase, kDigit, R"( ?[^\s\p{L}\p{N}]+[\r\n/]?)", kSpaces})}},

      {.names = {"tekken"},
       .patterns = {first_of({kCasedWord, kDigit, kSignsAndSlashes, kSpaces})},
       .whole_words = true,
       .add_bos = true},
      {.names = {"gpt-4o", "llama4", "minimax-m2", "kanana2", "talkie"},
       .patterns = {first_of({cased_word_with_contraction, kUpToThreeDigits, kSignsAndSlashes, kSpaces})}},

      {.names = {"gpt-2", "phi-2", "mpt", "olmo", "jais", "gigachat", "a.x-4.0", "mellum", "exaone4", "trillion",
                 "granite-docling"},
       .patterns = {kGpt2}},
      {.names = {"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b", "mellum2"},
       .patterns = {kDigit, kGpt2}},
      {.names = {"falcon"}, .patterns = {R"([\p{P}$+<=>^~|`]+)", kGpt2, kThreeAsciiDigits}},
      {.names = {"default"}, .patterns = {R"([\p{P}$+<=>^~|]+)", kGpt2, kNumber, kThreeAsciiDigits}},
      {.names = {"chameleon"},
       .patterns = {"<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", R"([\t\n]| {4}| {2})", kDigit, R"([\p{P}!-/:-@\[-`{-~])",
                    kGpt2},
       .add_bos = true},

      {.names = {"deepseek-llm"},
       .patterns = {R"([\r\n])", kDeepSeekLetters, kDeepSeekSigns, kTrailingSpaces, kDeepSeekAsian, kNumber}},
      {.names = {"deepseek-coder"}, .patterns = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekAsian, kDigit}},
      {.names = {"deepseek-v3", "hunyuan-dense", "joyai-llm"},
       .patterns = {kUpToThreeDigits, kChineseAndKana, first_of({kDeepSeek3Words, kSpaces})}},

      {.names = {"bloom", "poro-chat", "gpt3-finnish"}, .patterns = {kBloom}},
      {.names = {"viking"}, .patterns = {kBloom, kDigit}},
  };
}

}  // namespace

std::span<const PreTokenizer> pre_tokenizers() {
  static const std::vector<PreTokenizer> table = make_table();
  return table;
}

const PreTokenizer* find_pre_tokenizer(std::string_view name) {
  for (const PreTokenizer& entry : pre_tokenizers()) {
    if (std::ranges::contains(entry.names, name)) return &entry;
  }
  return nullptr;
}

}  // namespace clove::text
