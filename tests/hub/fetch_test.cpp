#include <gmock/gmock.h>

#include <atomic>
#include <future>

#include "gguf/file.h"
#include "hub/checksum.h"
#include "hub/hub.h"
#include "hub/mock_server.h"
#include "support/helpers.h"
#include "support/source_model.h"

namespace clove::hub {
namespace {

namespace fs = std::filesystem;
using test::HttpReply;
using test::HttpRequest;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kFilePrefix = "/a/b/resolve/main/";

std::string hash_of(const std::string& content, bool large) {
  const test::TempFolder folder;
  return checksum(folder.write("file", content), large, ignore_progress);
}

// A hub with one repository, a/b.
class Fetch : public testing::Test {
 protected:
  Fetch() { options_.endpoint = hub_.url() + "/"; }

  [[nodiscard]] HttpReply list() const {
    std::vector<std::string> entries = {R"({"type": "directory", "path": "folder"})"};
    for (const auto& [path, content] : files_) {
      const bool large = !path.ends_with(".json");
      const std::string stored = fmt::format(R"("size": {}, "oid": "{}")", content.size(), hash_of(content, large));
      entries.push_back(fmt::format(R"({{"type": "file", "path": "{}", {}}})", path,
                                    large ? R"("oid": "0", "lfs": {)" + stored + "}" : stored));
    }
    return {.body = fmt::format("[{}]", fmt::join(entries, ","))};
  }

  [[nodiscard]] HttpReply serve(const HttpRequest& request) const {
    std::string path = request.target().substr(kFilePrefix.size());
    if (const size_t space = path.find("%20"); space != std::string::npos) path.replace(space, 3, " ");
    const std::string range = request.header("Range");
    if (range.empty()) return {.body = files_.at(path)};
    return {.status = 206, .body = files_.at(path).substr(std::stoul(range.substr(6)))};
  }

  // The downloads since the last call, each with its range.
  std::vector<std::string> downloads() {
    std::vector<std::string> found;
    for (const HttpRequest& request : hub_.take_requests()) {
      if (!request.target().starts_with(kFilePrefix)) continue;
      const std::string range = request.header("Range");
      found.push_back(request.target().substr(kFilePrefix.size()) + (range.empty() ? "" : " " + range));
    }
    return found;
  }

  fs::path fetch(std::string_view name = "a/b") { return fetch_model(name, options_); }

  std::string refusal(std::string_view name = "a/b") {
    std::string message = test::error_of([&] { fetch(name); });
    for (const auto& entry : fs::recursive_directory_iterator(cache_.path()))
      EXPECT_NE(entry.path().extension(), ".gguf");
    return message;
  }

  // Each download is served as usual, and then changed.
  void tamper(const std::function<void(HttpReply&)>& change) {
    on_file_ = [this, change](const HttpRequest& request) {
      HttpReply reply = serve(request);
      change(reply);
      return reply;
    };
  }

  // Leaves the first four bytes, which are those of `start`, as an unfinished download.
  void break_off(const std::string& start) {
    tamper([=](HttpReply& reply) {
      reply.body.replace(0, 4, start);
      reply.sent = reply.status == 200 ? 4 : 0;
    });
    EXPECT_THAT(refusal(), HasSubstr("downloads resume"));
    downloads();
    tamper([](HttpReply&) {});
  }

  const std::string content_ = "0123456789";
  std::map<std::string, std::string> files_ = {{"m-Q4_K_M.gguf", content_}};
  test::MockServer::Handler on_list_ = [this](const HttpRequest&) { return list(); };
  test::MockServer::Handler on_file_ = [this](const HttpRequest& request) { return serve(request); };
  test::TempFolder cache_;
  Options options_{.cache_folder = cache_.path()};
  test::MockServer hub_{[this](const HttpRequest& request) {
    if (request.target().starts_with("/api/models/a/b/tree/main?")) return on_list_(request);
    return request.target().starts_with(kFilePrefix) ? on_file_(request) : HttpReply{.status = 404};
  }};
};

TEST(Checksum, IsSha256OrGitsBlobHash) {
  EXPECT_EQ(hash_of("abc", true), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(hash_of("hello\n", false), "ce013625030ba8dba906f756967f9e9ca394464a");
}

TEST_F(Fetch, ACachedModelNeedsNoNetwork) {
  const fs::path path = fetch();
  EXPECT_EQ(path, cache_ / "models-v1/a/b/files/m-Q4_K_M.gguf");
  EXPECT_EQ(read_file(path), content_);
  hub_.take_requests();
  EXPECT_EQ(fetch("A/b:q4_K_M"), path);
  options_.offline = true;
  EXPECT_EQ(fetch(), path);
  EXPECT_THAT(test::error_of([&] { fetch("a/b:Q8_0"); }), HasSubstr("run once without --offline"));
  EXPECT_TRUE(hub_.take_requests().empty());
}

TEST_F(Fetch, FetchesAgainOnlyThePartThatWasCut) {
  files_ = {{"q/m 1-Q8_0-00001-of-00002.gguf", "one"}, {"q/m 1-Q8_0-00002-of-00002.gguf", "two"}};
  const fs::path second = fetch().parent_path() / "m 1-Q8_0-00002-of-00002.gguf";
  EXPECT_EQ(downloads().size(), 2);
  fs::resize_file(second, 1);
  EXPECT_EQ(read_file(fetch()), "one");
  EXPECT_EQ(read_file(second), "two");
  EXPECT_THAT(downloads(), ElementsAre("q/m%201-Q8_0-00002-of-00002.gguf"));
}

TEST_F(Fetch, FollowsTheListingsPages) {
  on_list_ = [&](const HttpRequest& request) {
    if (request.target().ends_with("cursor=2")) return list();
    return HttpReply{.body = "[]",
                     .headers = "Link: <" + hub_.url() + "/api/models/a/b/tree/main?cursor=2>; rel=\"next\"\r\n"};
  };
  EXPECT_EQ(read_file(fetch()), content_);
}

TEST_F(Fetch, GoesOnWhileEachConnectionGetsFurther) {
  tamper([](HttpReply& reply) { reply.sent = 4; });
  EXPECT_EQ(read_file(fetch()), content_);
  EXPECT_THAT(downloads(), ElementsAre("m-Q4_K_M.gguf", "m-Q4_K_M.gguf bytes=4-", "m-Q4_K_M.gguf bytes=8-"));
}

TEST_F(Fetch, ResumesAnEarlierRunEvenIfTheServerIgnoresRanges) {
  break_off("0123");
  tamper([&](HttpReply& reply) { reply = {.body = content_}; });
  EXPECT_EQ(read_file(fetch()), content_);
  EXPECT_THAT(downloads(), ElementsAre("m-Q4_K_M.gguf bytes=4-"));
}

TEST_F(Fetch, StartsAfreshIfAnEarlierRunLeftWrongBytes) {
  break_off("XXXX");
  EXPECT_EQ(read_file(fetch()), content_);
  EXPECT_THAT(downloads(), ElementsAre("m-Q4_K_M.gguf bytes=4-", "m-Q4_K_M.gguf"));
}

TEST_F(Fetch, RefusesWrongContent) {
  tamper([](HttpReply& reply) { reply.body[3] = 'X'; });
  EXPECT_THAT(refusal(), HasSubstr("arrived damaged"));
  tamper([](HttpReply& reply) { reply.body += "more"; });
  EXPECT_THAT(refusal(), HasSubstr("more than the 10 bytes"));
  tamper([](HttpReply& reply) { reply.body.clear(); });
  EXPECT_THAT(refusal(), HasSubstr("arrived damaged"));
}

TEST_F(Fetch, GivesUpOnAStall) {
  options_.stall_timeout = std::chrono::milliseconds(900);
  tamper([](HttpReply& reply) { reply = {.body = "x", .sent = 0, .then_stall = true}; });
  EXPECT_THAT(refusal(), HasSubstr("stalled"));
}

TEST_F(Fetch, ProgressCanStopADownload) {
  options_.start_progress = [](const std::string& label) -> Progress {
    if (!label.starts_with("Downloading")) return ignore_progress;
    return [](uint64_t, uint64_t total) { fail("stopped short of {}", total); };
  };
  EXPECT_EQ(refusal(), "stopped short of 10");
}

TEST_F(Fetch, ExplainsTheHubsAnswers) {
  EXPECT_THAT(refusal("a/other"), HasSubstr("does not have a/other"));
  tamper([](HttpReply& reply) { reply = {.status = 401, .body = "Access is restricted"}; });
  EXPECT_THAT(refusal(), HasSubstr("set HF_TOKEN"));
  tamper([](HttpReply& reply) { reply = {.status = 302, .headers = "Location: m-Q4_K_M.gguf\r\n"}; });
  EXPECT_THAT(refusal(), HasSubstr("more than 10 times"));
  tamper([&](HttpReply& reply) {
    reply = {.status = 302, .headers = "Location: file://" + (cache_ / "x").string() + "\r\n"};
  });
  EXPECT_THAT(refusal(), HasSubstr("not an http:// or https:// address"));
  on_list_ = [](const HttpRequest&) { return HttpReply{.body = "<html>Log in\n</html>"}; };
  EXPECT_THAT(refusal(), HasSubstr("file list of a/b is not valid JSON"));
  on_list_ = [](const HttpRequest&) {
    return HttpReply{.body = R"([{"type": "file", "path": "m.gguf", "lfs": {"size": 1, "oid": "../../x"}}])"};
  };
  EXPECT_THAT(refusal(), HasSubstr("no checksum"));
}

TEST_F(Fetch, RefusesFileNamesThatLeaveTheCache) {
  for (const std::string& path : {std::string("../m.gguf"), std::string("x/../../m.gguf"), std::string("C:/m.gguf"),
                                  (cache_ / "m.gguf").string()}) {
    files_ = {{path, content_}};
    EXPECT_THAT(refusal(), HasSubstr("unsafe file name"));
  }
}

TEST_F(Fetch, TheTokenGoesToTheHubAlone) {
  test::MockServer storage([this](const HttpRequest& request) { return serve(request); });
  on_file_ = [&](const HttpRequest& request) {
    return HttpReply{
        .status = 302, .body = "Found", .headers = "Location: " + storage.url() + request.target() + "\r\n"};
  };
  options_.token = "hf_secret\n";
  EXPECT_EQ(read_file(fetch()), content_);
  const std::vector<HttpRequest> at_hub = hub_.take_requests();
  EXPECT_EQ(at_hub.at(0).header("Authorization"), "Bearer hf_secret");
  EXPECT_EQ(at_hub.at(1).header("Authorization"), "Bearer hf_secret");
  EXPECT_THAT(storage.take_requests().at(0).text, testing::Not(HasSubstr("hf_secret")));
}

// The lock is the file system's, so two threads stand for two processes.
TEST_F(Fetch, TwoAtOnceDownloadOnce) {
  create_folder(cache_ / "models-v1/a/b");
  auto held = std::make_unique<FileLock>(cache_ / "models-v1/a/b/lock");
  ASSERT_TRUE(held->try_lock());
  std::atomic<int> waiting = 0;
  options_.log = [&](LogLevel, std::string_view) {
    if (++waiting == 2) held.reset();
  };
  std::future<fs::path> other = std::async(std::launch::async, [&] { return fetch(); });
  EXPECT_EQ(read_file(fetch()), content_);
  EXPECT_EQ(read_file(other.get()), content_);
  EXPECT_THAT(downloads(), ElementsAre("m-Q4_K_M.gguf"));
}

TEST_F(Fetch, ConvertsSafetensorsOnce) {
  test::SourceModel model;
  model.shard();
  model.other_files["consolidated.safetensors"] = "not in the index";
  files_ = model.files();
  const fs::path path = fetch();
  const gguf::File file(path);
  EXPECT_EQ(file.metadata().get<std::string_view>("general.name"), "b");
  EXPECT_EQ(file.find_tensor("blk.0.attn_q.weight")->format, gguf::Format::q8_0);
  EXPECT_THAT(downloads(), ElementsAre("config.json", "tokenizer.json", "model.safetensors.index.json",
                                       "one.safetensors", "two.safetensors"));
  EXPECT_FALSE(fs::exists(cache_ / "models-v1/a/b/work/safetensors"));
  EXPECT_EQ(fetch("a/b:Q8_0"), path);
  EXPECT_TRUE(hub_.take_requests().empty());
}

TEST_F(Fetch, RefusesAnUnsupportedModelBeforeItsWeights) {
  test::SourceModel model;
  model.tokenizer["normalizer"] = R"({"type": "Lowercase"})";
  files_ = model.files();
  EXPECT_THAT(refusal("a/b:Q4_K_M"), HasSubstr("one of f16, q4_0, q8_0"));
  EXPECT_THAT(refusal(), HasSubstr("Lowercase"));
  EXPECT_THAT(downloads(), ElementsAre("config.json", "tokenizer.json"));
  files_["config.json"] = R"({"architectures": ["MambaForCausalLM"]})";
  EXPECT_THAT(refusal(), HasSubstr("is a MambaForCausalLM"));
  EXPECT_THAT(downloads(), ElementsAre("config.json"));
}

}  // namespace
}  // namespace clove::hub
