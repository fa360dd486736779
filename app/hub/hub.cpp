#include "hub/hub.h"

#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "convert/safetensors.h"
#include "hub/cache.h"
#include "hub/choice.h"
#include "hub/download.h"

namespace clove::hub {
namespace {

namespace fs = std::filesystem;

void acquire(FileLock& lock, const ModelName& name, const Options& options) {
  if (lock.try_lock()) return;
  options.log(LogLevel::notice, "another process is fetching " + name.repository);
  const Progress progress = options.start_progress("Waiting");
  while (!lock.try_lock()) {
    progress(0, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  progress(1, 1);
}

// An interrupted run may have left a half-written conversion, or files that the repository no longer has.
void remove_strays(const fs::path& folder, const Listing& listing) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!listing.contains(entry.path().filename().string())) fs::remove_all(entry);
  }
}

// The small files come first, so that a model that cannot be converted costs no large download.
void fetch_safetensors(const Downloader& downloader, const Listing& listing, const fs::path& folder) {
  const auto fetch_if_listed = [&](std::string_view name) {
    const auto entry = listing.find(name);
    if (entry != listing.end()) downloader.fetch(entry->second, folder);
    return entry != listing.end();
  };
  create_folder(folder);
  remove_strays(folder, listing);
  fetch_if_listed("config.json");
  convert::check_config(folder);
  for (const std::string_view name : convert::kTokenizerFiles) fetch_if_listed(name);
  convert::check_tokenizer(folder);
  if (!listing.contains(convert::kWeightsFile)) fetch_if_listed(convert::kWeightsIndexFile);
  for (const std::string& name : convert::weight_files(folder)) {
    if (!fetch_if_listed(name)) fail("{} lacks {}: name another repository", downloader.repository, name);
  }
}

// Downloads or makes the chosen model, and returns its files.
std::vector<fs::path> obtain(const ModelName& name, const Listing& listing, const Choice& choice,
                             const fs::path& folder, const Options& options) {
  const Downloader downloader{name.repository, options, folder / "work" / "partial"};
  std::vector<fs::path> files;
  for (const RemoteFile& part : choice.parts) {
    downloader.fetch(part, folder / "files");
    files.push_back(folder / "files" / part.path);
  }
  if (choice.conversion != nullptr) {
    const fs::path sources = folder / "work" / "safetensors";
    const fs::path source = sources / fs::path(name.repository).filename();  // the model takes this folder's name
    const std::string result = fmt::format("{}.gguf", choice.conversion->name);
    fetch_safetensors(downloader, listing, source);
    convert::convert_folder(source, *choice.conversion, source / result, options.start_progress("Converting"));
    create_folder(folder / "converted");
    fs::rename(source / result, files.emplace_back(folder / "converted" / result));
    fs::remove_all(sources);
  }
  return files;
}

}  // namespace

fs::path fetch_model(std::string_view repo_and_quant, const Options& options) {
  const ModelName name(repo_and_quant);
  const Cache cache(options.cache_folder, name.repository);
  if (std::optional<fs::path> model = cache.find(name.tag)) return *model;
  if (options.offline) {
    fail("{} is not in the cache at {}: run once without --offline", repo_and_quant, options.cache_folder.string());
  }

  const Listing listing = list_files(name.repository, options);
  const Choice choice = choose(name, listing);
  create_folder(cache.folder());
  FileLock lock(cache.folder() / "lock");
  acquire(lock, name, options);
  if (std::optional<fs::path> model = cache.find(name.tag)) return *model;  // fetched while this process waited

  const std::vector<fs::path> files = obtain(name, listing, choice, cache.folder(), options);
  for (const std::string& tag : choice.tags) cache.record(tag, files);
  return files.front();
}

}  // namespace clove::hub
