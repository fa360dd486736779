#include "hub/choice.h"

#include <gmock/gmock.h>

#include "support/helpers.h"

namespace clove::hub {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

Choice choose_among(const std::vector<std::string>& paths, const std::string& suffix) {
  Listing listing;
  for (const std::string& path : paths) listing[path].path = path;
  return choose(ModelName("a/b" + suffix), listing);
}

std::vector<std::string> chosen(const std::string& suffix) {
  const Choice choice =
      choose_among({"README.md", "mmproj-F16.gguf", "imatrix.gguf", "Qwen3-4B-Q4_K_M.gguf", "Qwen3-4B-UD-Q4_K_M.gguf",
                    "Qwen3-4B-BF16.gguf", "Qwen3-4B-IQ4_XS.gguf", "qwen3_4b_q4_0.gguf", "Qwen3-4B-Q4_0_4_4.gguf",
                    "Q8_0/Qwen3-4B.Q8_0-00002-of-00002.gguf", "Q8_0/Qwen3-4B.Q8_0-00001-of-00002.gguf",
                    "m-Q2_K-00001-of-00002.gguf"},
                   suffix);
  std::vector<std::string> paths;
  paths.reserve(choice.parts.size());
  for (const RemoteFile& part : choice.parts) paths.push_back(part.path);
  return paths;
}

TEST(Choice, MatchesAWholeQuantizationInAnyCase) {
  EXPECT_THAT(chosen(""), ElementsAre("Qwen3-4B-Q4_K_M.gguf"));
  EXPECT_THAT(chosen(":ud-q4_k_m"), ElementsAre("Qwen3-4B-UD-Q4_K_M.gguf"));
  EXPECT_THAT(chosen(":Q4_0"), ElementsAre("qwen3_4b_q4_0.gguf"));
  EXPECT_THAT(chosen(":q8_0"),
              ElementsAre("Q8_0/Qwen3-4B.Q8_0-00001-of-00002.gguf", "Q8_0/Qwen3-4B.Q8_0-00002-of-00002.gguf"));
}

TEST(Choice, SaysWhatThereIs) {
  EXPECT_THAT(error_of([] { chosen(":F16"); }),
              testing::EndsWith("one of bf16, iq4_xs, q2_k, q4_0, q4_0_4_4, q4_k_m, q8_0"));
  EXPECT_THAT(error_of([] { chosen(":Q2_K"); }), HasSubstr("lacks m-Q2_K-00002-of-00002.gguf"));
  EXPECT_THAT(error_of([] { choose_among({"config.json", "pytorch_model.bin"}, ""); }),
              HasSubstr("no GGUF or safetensors"));
}

TEST(Choice, TheDefaultFallsBack) {
  EXPECT_THAT(choose_among({"m-f16.gguf", "m-q8_0.gguf"}, "").tags, ElementsAre("default", "q8_0"));
  EXPECT_THAT(choose_among({"m-f16.gguf", "m-q8_0.gguf"}, ":F16").tags, ElementsAre("f16"));
  EXPECT_EQ(choose_among({"only.gguf"}, "").parts.at(0).path, "only.gguf");
  EXPECT_EQ(choose_among({"config.json", "model.safetensors"}, "").conversion, convert::find_output_type("q8_0"));
}

TEST(ModelName, RefusesWhatCouldLeaveTheCacheOrChangeTheUrl) {
  for (const char* text :
       {"", "name", "a/b/c", "../b", "a/..", "/b", "a/b:", "a/b:../x", "a/b?x=1", "a/b\n", "https://h/a/b"}) {
    EXPECT_THAT(error_of([&] { ModelName{text}; }), HasSubstr("write OWNER/NAME")) << text;
  }
}

}  // namespace
}  // namespace clove::hub
