#include "hub/download.h"

#include "base/files.h"
#include "hub/checksum.h"
#include "hub/http.h"

namespace clove::hub {
namespace {

namespace fs = std::filesystem;

// For a gated repository, the hub lists stars in place of a hash.
void require_hash(const RemoteFile& file) {
  if (file.hash.size() != (file.large ? 64 : 40) ||
      file.hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    fail("the hub gives no checksum for {}: if the model is gated, get access and set HF_TOKEN", file.path);
  }
}

void require_space(const fs::path& folder, uint64_t bytes, const RemoteFile& file) {
  if (const uint64_t available = fs::space(folder).available; available < bytes) {
    fail("{} needs {} MiB more, and {} has {} MiB free: free some space, or give --cache-dir", file.path, bytes >> 20,
         folder.string(), available >> 20);
  }
}

bool matches(const fs::path& path, const RemoteFile& file, const Options& options) {
  return is_present(path) && fs::file_size(path) == file.size &&
         checksum(path, file.large, options.start_progress("Verifying " + file.path)) == file.hash;
}

// Appends to `partial` until it has the file's size. A broken connection is taken up again as long as each attempt
// gets further.
void complete(const fs::path& partial, const RemoteFile& file, const std::string& url, const Options& options) {
  GrowingFile out(partial);
  uint64_t done = fs::file_size(partial);
  if (done >= file.size) return;
  require_space(partial.parent_path(), file.size - done, file);

  const Progress progress = options.start_progress("Downloading " + file.path);
  Request request{.url = url, .subject = file.path};
  request.tick = [&] { progress(done, file.size); };
  request.receive = [&](std::string_view piece) {
    if (piece.size() > file.size - done) {
      fail("the hub sends more than the {} bytes of {}: check any proxy, and try again", file.size, file.path);
    }
    out.write(piece.data(), piece.size());
    done += piece.size();
  };
  do {
    request.offset = done;
    try {
      http_get(request, options);
    } catch (const ConnectionError&) {
      if (done == request.offset) throw;
    }
  } while (done < file.size && done > request.offset);
  out.sync();
  progress(file.size, file.size);
}

}  // namespace

void Downloader::fetch(const RemoteFile& file, const fs::path& folder) const {
  require_hash(file);
  const fs::path target = folder / file.path;
  if (matches(target, file, options)) return;

  create_folder(partial_folder);
  const fs::path partial = partial_folder / file.hash;
  const std::string url = hub_url(repository + "/resolve/main/" + file.path, options);
  // If what an earlier run left is at fault, a fresh start cures it.
  for (int attempts = is_present(partial) ? 2 : 1; attempts > 0; --attempts) {
    complete(partial, file, url, options);
    if (matches(partial, file, options)) {
      create_folder(target.parent_path());
      return fs::rename(partial, target);
    }
    fs::remove(partial);
  }
  fail("{} arrived damaged (its checksum is not the hub's): check any proxy, and try again", file.path);
}

}  // namespace clove::hub
