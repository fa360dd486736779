#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>
#include <memory>

#include "base/printable.h"
#include "hub/names.h"

namespace clove::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxRedirects = 10;

// Scheme, host and port. Only HTTP and HTTPS pass.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return lower_case(text == nullptr ? "" : text);
  };
  const bool valid = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const std::string scheme = part(CURLUPART_SCHEME);
  if (!valid || (scheme != "http" && scheme != "https")) {
    fail("'{}' is not an http:// or https:// address: check --hf-endpoint and HF_ENDPOINT", printable(url));
  }
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

// A token that was pasted or read from a file often ends in a newline.
std::string clean_token(std::string token) {
  std::erase_if(token, [](unsigned char letter) { return std::isgraph(letter) == 0; });
  return token;
}

[[noreturn]] void fail_status(long status, std::string_view subject) {
  if (status == 401 || status == 403) {
    fail("the hub refuses {} (HTTP {}): check the name; for a gated or private model, get access and set HF_TOKEN",
         subject, status);
  }
  if (status == 404) fail("the hub does not have {} (HTTP 404): check the name", subject);
  fail("the hub answers HTTP {} for {}: try again later", status, subject);
}

// One request and its answer, with no redirect followed.
class Exchange {
 public:
  Exchange(const Request& request, const Options& options) : request_(request), options_(options) {}

  // Returns where the answer redirects to, if anywhere.
  std::string run(const std::string& url, const std::string& token) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "clove");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, message_.data());
    if (!token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    if (request_.offset != 0) set(CURLOPT_RANGE, fmt::format("{}-", request_.offset).c_str());
    set(CURLOPT_HEADERFUNCTION, on_data<&Exchange::take_header>);
    set(CURLOPT_WRITEFUNCTION, on_data<&Exchange::take_body>);
    set(CURLOPT_XFERINFOFUNCTION, on_tick);
    for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA}) set(data, this);
    set(CURLOPT_NOPROGRESS, 0L);

    const CURLcode result = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    if (result != CURLE_OK) lose(message_[0] != '\0' ? message_.data() : curl_easy_strerror(result));
    if (const char* target = get<const char*>(CURLINFO_REDIRECT_URL)) return target;
    if (!carries_content()) fail_status(status(), request_.subject);
    return {};
  }

  [[nodiscard]] const std::string& next_page() const { return next_page_; }

 private:
  template <typename T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  template <typename T>
  [[nodiscard]] T get(CURLINFO what) const {
    T value{};
    curl_easy_getinfo(curl_.get(), what, &value);
    return value;
  }

  [[nodiscard]] long status() const { return get<long>(CURLINFO_RESPONSE_CODE); }
  [[nodiscard]] bool carries_content() const { return status() == 200 || status() == 206; }

  [[noreturn]] void lose(std::string_view cause) const {
    throw ConnectionError(fmt::format("cannot fetch {} ({}): check the network and try again; downloads resume",
                                      request_.subject, printable(cause, 160)));
  }

  // link: <URL>; rel="next"
  void take_header(std::string_view line) {
    const size_t end = line.find(">; rel=\"next\"");
    if (end == std::string_view::npos || lower_case(line.substr(0, 5)) != "link:") return;
    const size_t start = line.rfind('<', end) + 1;
    next_page_ = line.substr(start, end - start);
  }

  // The body of a redirect or an error is dropped, and does not count as a sign of life.
  void take_body(std::string_view piece) {
    if (!carries_content()) return;
    last_data_ = Clock::now();
    if (status() == 200) {  // the whole file, although a range may have been asked for
      const size_t surplus = std::min<uint64_t>(piece.size(), request_.offset - skipped_);
      skipped_ += surplus;
      piece.remove_prefix(surplus);
    }
    request_.receive(piece);
  }

  void tick() {
    request_.tick();
    if (Clock::now() - last_data_ > options_.stall_timeout) lose("the transfer stalled");
  }

  // An exception must not pass through libcurl, so it waits until that has returned.
  template <typename Action>
  bool attempt(Action action) noexcept {
    try {
      if (!failure_) action();
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }

  template <void (Exchange::*kTake)(std::string_view)>
  static size_t on_data(char* data, size_t /*one*/, size_t size, void* context) {
    auto* self = static_cast<Exchange*>(context);
    return self->attempt([&] { (self->*kTake)({data, size}); }) ? size : 0;
  }

  static int on_tick(void* context, curl_off_t /*down_total*/, curl_off_t /*down*/, curl_off_t /*up_total*/,
                     curl_off_t /*up*/) {
    auto* self = static_cast<Exchange*>(context);
    return self->attempt([&] { self->tick(); }) ? 0 : 1;
  }

  const Request& request_;
  const Options& options_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::exception_ptr failure_;
  Clock::time_point last_data_ = Clock::now();
  uint64_t skipped_ = 0;
  std::string next_page_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

// Redirects are followed here, not by libcurl: before 7.83 it would hand the token to another port or scheme.
std::string http_get(const Request& request, const Options& options) {
  const std::string hub = origin_of(options.endpoint);
  std::string url = request.url;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    const std::string origin = origin_of(url);
    if (hub.starts_with("https:") && !origin.starts_with("https:")) {
      fail("the hub sends {} over plain HTTP, from {}: use another endpoint", request.subject, printable(origin));
    }
    Exchange exchange(request, options);
    url = exchange.run(url, origin == hub ? clean_token(options.token) : "");
    if (url.empty()) return exchange.next_page();
  }
  fail("the hub redirects {} more than {} times: check --hf-endpoint and any proxy", request.subject, kMaxRedirects);
}

std::string hub_url(std::string_view path, const Options& options) {
  std::string url = options.endpoint.substr(0, options.endpoint.find_last_not_of('/') + 1) + '/';
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = std::isalnum(byte) != 0 || std::string_view("-._/").contains(letter);
    url += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return url;
}

}  // namespace clove::hub
