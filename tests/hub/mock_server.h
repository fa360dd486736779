#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"

namespace clove::test {

struct HttpRequest {
  std::string text;

  [[nodiscard]] std::string target() const { return text.substr(4, text.find(' ', 4) - 4); }

  // Empty if absent.
  [[nodiscard]] std::string header(const std::string& name) const {
    const size_t line = text.find("\r\n" + name + ": ");
    if (line == std::string::npos) return {};
    const size_t start = line + name.size() + 4;
    return text.substr(start, text.find('\r', start) - start);
  }
};

struct HttpReply {
  int status = 200;
  std::string body;
  std::string headers;              // whole lines
  size_t sent = std::string::npos;  // the body stops after this many bytes
  bool then_stall = false;          // and the connection stays open
};

// Answers GET requests on a free port of 127.0.0.1, one at a time.
class MockServer {
 public:
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  explicit MockServer(Handler handler) : handler_(std::move(handler)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 || getsockname(socket_, generic, &size) != 0) {
      fail("cannot listen on 127.0.0.1: check the loopback interface");
    }
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) serve(client);
    });
  }

  ~MockServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  [[nodiscard]] const std::string& url() const { return url_; }

  // Those since the last call.
  std::vector<HttpRequest> take_requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void serve(int client) {
    HttpRequest request;
    std::array<char, 4096> buffer{};
    while (!request.text.ends_with("\r\n\r\n")) {
      const ssize_t count = recv(client, buffer.data(), buffer.size(), 0);
      if (count <= 0) return;
      request.text.append(buffer.data(), count);
    }
    const HttpReply reply = answer(request);
    const std::string text =
        fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", reply.status,
                    reply.body.size(), reply.headers, reply.body.substr(0, reply.sent));
    send(client, text.data(), text.size(), MSG_NOSIGNAL);
    if (reply.then_stall) recv(client, buffer.data(), 1, 0);
  }

  HttpReply answer(const HttpRequest& request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    return handler_(request);
  }

  Handler handler_;
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string url_;
  std::mutex mutex_;
  std::vector<HttpRequest> requests_;
  std::thread thread_;
};

}  // namespace clove::test
