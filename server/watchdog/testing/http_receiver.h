#ifndef OUTFEED_SERVER_WATCHDOG_TESTING_HTTP_RECEIVER_H_
#define OUTFEED_SERVER_WATCHDOG_TESTING_HTTP_RECEIVER_H_

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"

namespace outfeed::watchdog {

// Listens on loopback, and answers each request with the next of `answers`, or after those by
// closing the connection. An answer is a status, with any more lines of the header: "200 OK".
class HttpReceiver {
 public:
  explicit HttpReceiver(std::vector<std::string> answers) : answers_(std::move(answers)) {
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 ||
        getsockname(socket_, generic, &size) != 0) {
      std::abort();
    }
    port_ = ntohs(address.sin_port);
    thread_ = std::thread([this] {
      for (int peer = 0; (peer = accept(socket_, nullptr, nullptr)) >= 0; close(peer)) Serve(peer);
    });
  }

  ~HttpReceiver() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  std::string Url(std::string_view path, std::string_view host = "127.0.0.1") const {
    return absl::StrCat("http://", host, ":", port_, path);
  }

  // Each as it was sent, once it has been answered.
  std::vector<std::string> requests() {
    absl::MutexLock lock(mutex_);
    return requests_;
  }

 private:
  void Serve(int peer) {
    constexpr std::string_view kLength = "Content-Length: ";
    std::string request;
    for (size_t size = std::string::npos; request.size() < size;) {
      std::array<char, 4096> buffer;
      const ssize_t got = read(peer, buffer.data(), buffer.size());
      if (got <= 0) return;
      request.append(buffer.data(), got);
      if (const size_t end = request.find("\r\n\r\n"); end != std::string::npos) {
        size = end + 4 + std::stoul(request.substr(request.find(kLength) + kLength.size()));
      }
    }
    absl::MutexLock lock(mutex_);
    requests_.push_back(request);
    if (requests_.size() > answers_.size()) return;
    const std::string answer =
        absl::StrCat("HTTP/1.1 ", answers_[requests_.size() - 1], "\r\n", kLength, "2\r\n\r\nok");
    send(peer, answer.data(), answer.size(), MSG_NOSIGNAL);
  }

  const std::vector<std::string> answers_;
  const int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  uint16_t port_ = 0;
  std::thread thread_;
  absl::Mutex mutex_;
  std::vector<std::string> requests_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_TESTING_HTTP_RECEIVER_H_
