#include "base/files.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <iterator>

#include "base/printable.h"
#include "base/system.h"
#include "support/helpers.h"

namespace clove {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using test::TempFolder;
using testing::AllOf;
using testing::HasSubstr;

auto count_entries(const TempFolder& folder) { return std::distance(fs::directory_iterator(folder.path()), {}); }

void write_whole(const fs::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content.data(), content.size());
  file.commit();
}

TEST(Files, ErrorsNameTheFileAndTheCause) {
  const std::string absent = std::system_category().message(2);  // ENOENT, and on Windows ERROR_FILE_NOT_FOUND
  const TempFolder folder;
  EXPECT_THAT(error_of([&] { MappedFile{folder / "absent"}; }), HasSubstr("absent (" + absent + "): check the"));
  EXPECT_THAT(error_of([&] { MappedFile{folder.path()}; }), HasSubstr("not a folder"));
  EXPECT_THAT(error_of([&] { read_file(folder.path()); }), HasSubstr("not a folder"));
  EXPECT_THAT(error_of([&] { write_whole(folder.path(), "x"); }), HasSubstr("not a folder"));
  EXPECT_THAT(error_of([&] { write_whole(folder / "absent/out", "x"); }),
              AllOf(HasSubstr("absent/out ("), HasSubstr("): check the path")));
}

TEST(MappedFile, ReleaseKeepsItsContentAndSparesOtherMemory) {
  const TempFolder folder;
  const std::string content(100'000, 'x');
  const MappedFile file(folder.write("file", content));
  const std::vector<uint8_t> other(100'000, 7);
  file.release(file.bytes().subspan(5, 90'000));
  file.release(other);
  EXPECT_EQ(as_text(file.bytes()), content);
  EXPECT_THAT(other, testing::Each(7));
}

TEST(AtomicFile, LeavesNothingWithoutCommit) {
  const TempFolder folder;
  const fs::path path = folder.write("out", "old");
  AtomicFile(path).write("new", 3);
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(count_entries(folder), 1);
}

TEST(AtomicFile, TwoWritersDoNotMix) {
  const TempFolder folder;
  AtomicFile slow(folder / "out");
  slow.write("slow", 4);
  write_whole(folder / "out", "quick one");
  EXPECT_EQ(read_file(folder / "out"), "quick one");
  slow.commit();
  EXPECT_EQ(read_file(folder / "out"), "slow");
  EXPECT_EQ(count_entries(folder), 1);
}

TEST(FileLock, HasOneHolderAtATime) {
  const TempFolder folder;
  FileLock second(folder / "lock");
  {
    FileLock first(folder / "lock");
    EXPECT_TRUE(first.try_lock());
    EXPECT_FALSE(second.try_lock());
  }
  EXPECT_TRUE(second.try_lock());
}

TEST(FileLock, LetsItsFileBeReadAndRemoved) {
  const TempFolder folder;
  const fs::path path = folder.write("lock", "note");
  FileLock waiting(path);
  {
    FileLock holder(path);
    ASSERT_TRUE(holder.try_lock());
    EXPECT_EQ(read_file(path), "note");
  }
  EXPECT_TRUE(fs::remove(path));
}

TEST(FileLock, EndsWithItsProcess) {
  // On Windows the child starts afresh, and would make a TempFolder of its own.
  const fs::path path = "files_test.lock";
  const auto lock_and_die = [&] {
    FileLock lock(path);
    std::_Exit(lock.try_lock() ? 7 : 0);
  };
  EXPECT_EXIT(lock_and_die(), testing::ExitedWithCode(7), "");
  EXPECT_TRUE(FileLock(path).try_lock());
  fs::remove(path);
}

TEST(GrowingFile, AddsToWhatIsThere) {
  const TempFolder folder;
  GrowingFile(folder / "file").write("one\n", 4);
  GrowingFile again(folder / "file");
  again.write("two", 3);
  again.sync();
  EXPECT_EQ(read_file(folder / "file"), "one\ntwo");
}

TEST(PrivateFolder, StaysUsableByItsOwner) {
  const TempFolder folder;
  create_private_folder(folder / "a/b");
  write_whole(folder / "a/b/file", "kept");
  create_private_folder(folder / "a/b");
  EXPECT_EQ(read_file(folder / "a/b/file"), "kept");
#ifndef _WIN32
  EXPECT_EQ(fs::status(folder / "a/b").permissions(), fs::perms::owner_all);
#endif
}

TEST(SharedLibrary, NamesAFileThatIsNone) {
  const TempFolder folder;
  EXPECT_THAT(error_of([&] { SharedLibrary{folder.write("text.dll", "text")}; }), HasSubstr("text.dll"));
}

#ifdef _WIN32

TEST(AtomicFile, WritesToADevice) {
  EXPECT_NO_THROW(write_whole("NUL", "x"));
  EXPECT_THAT(error_of([] { MappedFile{"NUL"}; }), HasSubstr("is a pipe or a device"));
}

#else

TEST(AtomicFile, ReportsAFullDisk) {
  EXPECT_THAT(error_of([] { write_whole("/dev/full", "x"); }), HasSubstr("free some space"));
}

TEST(MappedFile, RefusesAPipeWithoutWaitingForItsWriter) {
  const TempFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(error_of([&] { MappedFile{folder / "pipe"}; }), HasSubstr("is a pipe"));
}

TEST(AtomicFile, KeepsLinksAndPipes) {
  const TempFolder folder;
  fs::create_symlink(folder.write("target", "old"), folder / "link");
  write_whole(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_file(folder / "target"), "new");

  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  std::fstream pipe(folder / "pipe");  // open at both ends, so that nobody waits
  write_whole(folder / "pipe", "through\n");
  ASSERT_TRUE(fs::is_fifo(folder / "pipe"));
  std::string line;
  std::getline(pipe, line);
  EXPECT_EQ(line, "through");
}

#endif

TEST(Printable, EscapesAndShortens) {
  EXPECT_EQ(printable("a\n\x1b[2J\xff"), "a\\x0a\\x1b[2J\\xff");
  EXPECT_EQ(printable("abcdef", 3), "abc...");
}

}  // namespace
}  // namespace clove
