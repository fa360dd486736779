// The cache of programs, and packs.
#include <future>

#include "reopened.h"

namespace clove::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct StartUp : Reopened {
  [[nodiscard]] std::vector<fs::path> cached(std::string_view extension) const {
    std::vector<fs::path> files;
    for (const fs::path& file : fs::recursive_directory_iterator(kept.cache_folder)) {
      if (file.extension() == extension) files.push_back(file);
    }
    return files;
  }

  // Of what one run takes. The next one starts with it and no cache.
  std::vector<opencl::Entry> make_pack() {
    kept.records = true;
    compiles();
    kept.records = false;
    use_pack(opencl::write_container(options.store->recorded()));
    return options.store->recorded();
  }

  void use_pack(const std::string& bytes) {
    fs::remove_all(kept.cache_folder);
    kept.pack = folder.write("model.pack", bytes);
  }

  void expect_fall_back(const std::string& why) {
    kept.compiles = false;
    EXPECT_THAT(error_of_running(), AllOf(HasSubstr(why), HasSubstr("--no-compile")));
    kept.compiles = true;
    EXPECT_TRUE(compiles());
    EXPECT_THAT(notices, ElementsAre(HasSubstr(why)));
  }
};

TEST_F(StartUp, ASecondStartNeitherCompilesNorChecks) {
  EXPECT_TRUE(compiles());
  EXPECT_EQ(layer.launches["embed"], 1 + 3);
  kept.compiles = false;
  EXPECT_FALSE(compiles());
  EXPECT_EQ(layer.launches["embed"], 1 + 3 + 1);
  EXPECT_THAT(notices, IsEmpty());
  EXPECT_EQ(fs::status(kept.cache_folder / "kernels").permissions(), fs::perms::owner_all);
}

TEST_F(StartUp, ACutFileOrAChangedDriverLeadsToSourceOnce) {
  compiles();
  const fs::path program = cached(".program").at(0);
  for (const uintmax_t size : {fs::file_size(program) / 2, uintmax_t{0}}) {
    fs::resize_file(program, size);
    expect_fall_back("cut short");
    EXPECT_FALSE(compiles());
  }
  options.profile.driver += " updated";
  expect_fall_back("the driver has changed");
  EXPECT_FALSE(compiles());
  EXPECT_THAT(cached(".program"), ElementsAre(program));
  layer.refuses_binaries = true;
  expect_fall_back("does not take a binary");
}

TEST_F(StartUp, ACacheThatCannotBeWrittenOnlyCostsTime) {
  kept.cache_folder = folder.write("a file", "") / "cache";
  EXPECT_TRUE(compiles());
  EXPECT_THAT(log, HasSubstr("was not kept"));
}

TEST_F(StartUp, TheCacheDropsWhatHasGoneUnusedTheLongest) {
  const opencl::DiskCache cache(kept.cache_folder, 3 * 4096);
  for (const char* name : {"a.x", "b.x", "c.x", "d.x"}) {
    cache.store(name, {.content = name});
    fs::last_write_time(kept.cache_folder / name, fs::file_time_type::clock::now() - std::chrono::hours('e' - *name));
  }
  EXPECT_EQ(cache.find("a.x").entries.at(0).content, "a.x");
  cache.trim();
  EXPECT_EQ(cached(".x").size(), 3);
  EXPECT_THAT(cache.find("b.x").entries, IsEmpty());

  kept.cache_bytes = 0;
  compiles();
  EXPECT_THAT(cached(".program"), IsEmpty());
}

// Each cache has locks of its own, as each process does.
TEST_F(StartUp, WritersAtOnceSeeWholeFilesAndNoDeaths) {
  const auto work = [&](char letter) {
    const opencl::DiskCache cache(kept.cache_folder, 1 << 20);
    for (int i = 0; i < 30; ++i) {
      const auto attempt = cache.attempt("key");
      cache.store("shared", {.content = std::string(50000, letter)});
      EXPECT_EQ(cache.find("shared").entries.at(0).content.size(), 50000);
      EXPECT_THAT(cache.take_deaths(), IsEmpty());
    }
  };
  [[maybe_unused]] const auto other = std::async(std::launch::async, work, 'a');
  work('b');
}

TEST_F(StartUp, APackServesAnEmptyCacheAndAShorterContext) {
  append(model,
         steps::Attention{.heads = 1, .kv_heads = 1, .head_size = 32, .keys_are_values = true, .score_scale = 0.1F},
         32);
  noise = 1e-3;
  capacity.context = 1 << 20;
  make_pack();
  kept.compiles = false;
  capacity.context = 100;
  EXPECT_FALSE(compiles());
  EXPECT_THAT(notices, IsEmpty());
}

TEST_F(StartUp, AStaleDamagedOrForeignPackLeadsToSource) {
  const std::vector<opencl::Entry> whole = make_pack();
  const auto changed = [&](std::string opencl::Entry::* field) {
    std::vector<opencl::Entry> entries = whole;
    for (opencl::Entry& entry : entries) entry.*field += "0";
    return opencl::write_container(entries);
  };
  const std::string bytes = opencl::write_container(whole);
  const auto with_byte_changed = [&](size_t at) {
    return std::string(bytes).replace(at, 1, 1, static_cast<char>(bytes[at] + 1));
  };
  for (const auto& [pack, why] : {
           std::pair(changed(&opencl::Entry::device), "was built for " + options.profile.name + "0"),
           {changed(&opencl::Entry::driver), "was built with"},
           {changed(&opencl::Entry::key), "another version"},
           {with_byte_changed(bytes.size() / 2), "is damaged"},
           {with_byte_changed(7), "format version 2"},
           {bytes.substr(0, bytes.size() / 2), "cut short"},
           {"<html>", "is not one of Clove's"},
       }) {
    use_pack(pack);
    expect_fall_back(why);
  }
  kept.pack = folder / "missing.pack";
  EXPECT_THAT(error_of_running(), HasSubstr("check the path"));
}

TEST_F(StartUp, APackThatHoldsAWrongKernelStillGivesRightResults) {
  add_product();
  {
    DriverLayer wrong;
    wrong.miscompile("first + second", "2 * first + second");
    options.checks = false;
    kept.records = true;
    EXPECT_FALSE(open().agrees(role, consecutive(columns), noise));
  }
  use_pack(opencl::write_container(options.store->recorded()));
  options.checks = true;
  kept.records = false;
  compiles();
  EXPECT_EQ(layer.sources, 1);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("not from the pack")));
  EXPECT_FALSE(compiles());
}

TEST(Container, IsNeverTakenForWholeWhenCutOrChanged) {
  const std::string bytes = opencl::write_container({{{"a", "b", "c", "d", "e", "first"}, {.content = "second"}}});
  EXPECT_EQ(opencl::read_container(bytes).damage, "");
  EXPECT_EQ(opencl::read_container(bytes).entries.at(1).content, "second");
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] = static_cast<char>(changed[at] ^ 2);
    EXPECT_NE(opencl::read_container(changed).damage, "") << at;
    EXPECT_NE(opencl::read_container(bytes.substr(0, at)).damage, "") << at;
  }
}

}  // namespace
}  // namespace clove::test
