#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "hub/hub.h"

namespace clove::hub {

// The connection failed, stalled or broke off. Another attempt may get further.
class ConnectionError : public Error {
 public:
  using Error::Error;
};

struct Request {
  std::string url;
  std::string subject;  // what errors call it: a URL may hold a signature
  uint64_t offset = 0;  // of the first byte wanted, whether or not the server knows ranges

  // Both may throw to stop the transfer. The second is called at least once a second.
  std::function<void(std::string_view)> receive;
  std::function<void()> tick;
};

// Fetches a URL, following redirects. Returns the URL of the next page, if the answer names one.
std::string http_get(const Request& request, const Options& options);

// The URL of `path`, which may hold any bytes, on the hub.
std::string hub_url(std::string_view path, const Options& options);

}  // namespace clove::hub
