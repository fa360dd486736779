#include "hub/listing.h"

#include "base/printable.h"
#include "convert/json.h"
#include "hub/http.h"
#include "hub/names.h"

namespace clove::hub {
namespace {

using convert::Json;

constexpr int kMaxPages = 100;  // of 1,000 files each

void read_page(const Json& page, const std::string& repository, Listing& listing) {
  for (const Json& entry : page.items()) {
    if (entry["type"].text() != "file") continue;
    const Json stored = entry["lfs"].or_else(entry);
    const std::string path(entry["path"].text());
    if (!is_safe_path(path)) {
      fail("{} lists the unsafe file name '{}': use another repository", repository, printable(path));
    }
    listing[path] = {.path = path,
                     .size = static_cast<uint64_t>(stored["size"].integer()),
                     .large = static_cast<bool>(entry["lfs"]),
                     .hash = std::string(stored["oid"].text())};
  }
}

}  // namespace

Listing list_files(const std::string& repository, const Options& options) {
  const Progress progress = options.start_progress("Looking up " + repository);
  const auto fail_too_long = [&] { fail("the file list of {} is too long: use another repository", repository); };
  std::string body;
  size_t received = 0;
  Request request{.url = hub_url("api/models/" + repository + "/tree/main", options) + "?recursive=true",
                  .subject = repository};
  request.tick = [&] { progress(0, 1); };
  request.receive = [&](std::string_view piece) {
    received += piece.size();
    if (received > Json::kMaxBytes) fail_too_long();
    body += piece;
  };

  Listing listing;
  for (int page = 0; !request.url.empty(); ++page) {
    if (page == kMaxPages) fail_too_long();
    body.clear();
    request.url = http_get(request, options);
    read_page(Json::parse(body, "the hub's file list of " + repository), repository, listing);
  }
  progress(1, 1);
  return listing;
}

}  // namespace clove::hub
