#include "server/watchdog/webhooks/http_post.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "httplib.h"

namespace outfeed::watchdog {
namespace {

constexpr std::chrono::seconds kTimeout(5);

// OpenSSL's own default lies where it was built, which a packaged server does not have.
std::string SystemCertificates() {
  if (const char* chosen = std::getenv("SSL_CERT_FILE")) return chosen;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

}  // namespace

absl::StatusOr<HttpTarget> HttpTarget::Parse(std::string_view url) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return absl::InvalidArgumentError("its URL must begin with http:// or https://");
  }
  if (!std::ranges::all_of(url, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("its URL has a space or other character to percent-encode");
  }
  url = url.substr(0, url.find('#'));
  const size_t host = url.find("//") + 2;
  const size_t path = std::min(url.find_first_of("/?", host), url.size());
  const std::string_view authority = url.substr(host, path - host);
  if (absl::StrContains(authority, '@')) {
    return absl::InvalidArgumentError(
        "its URL holds a user name; give an Authorization header in `headers` instead");
  }
  const size_t colon = authority.ends_with(']') ? std::string_view::npos : authority.rfind(':');
  int port = 1;
  if (authority.empty() || colon == 0 ||
      (colon != std::string_view::npos && !absl::SimpleAtoi(authority.substr(colon + 1), &port)) ||
      port < 1 || port > 65535) {
    return absl::InvalidArgumentError("its URL needs a host, and a port from 1 to 65535 if any");
  }
  const std::string_view rest = url.substr(path);
  return HttpTarget{std::string(url.substr(0, path)),
                    absl::StrCat(rest.starts_with('/') ? "" : "/", rest)};
}

absl::StatusOr<HttpAnswer> PostJson(const HttpTarget& target, const std::string& body) {
  httplib::Client client(target.origin);
  if (!client.is_valid()) return absl::UnavailableError("no connection could be set up");
  client.set_connection_timeout(kTimeout);
  client.set_read_timeout(kTimeout);
  client.set_write_timeout(kTimeout);
  client.set_max_timeout(2 * kTimeout);
  client.set_path_encode(false);
  const std::string certificates = target.ca_file.empty() ? SystemCertificates() : target.ca_file;
  if (!certificates.empty()) client.set_ca_cert_path(certificates);

  httplib::Request request;
  // The limit on the whole call counts from here, and `send` does not set it as `Post` does.
  request.start_time_ = std::chrono::steady_clock::now();
  request.method = "POST";
  request.path = target.path;
  request.body = body;
  for (const auto& [name, value] : target.headers) request.set_header(name, value);
  request.set_header("Content-Type", "application/json");
  HttpAnswer answer;
  const auto take = [&](const httplib::Response& response) {
    answer.status = response.status;
    int seconds = 0;
    if (absl::SimpleAtoi(response.get_header_value("Retry-After"), &seconds)) {
      answer.retry_after = absl::Seconds(seconds);
    }
    return false;
  };
  request.response_handler = take;
  const httplib::Result result = client.send(request);
  // An answer that can have no body never reaches the handler.
  if (result) take(*result);
  if (answer.status != 0) return answer;
  return absl::UnavailableError(httplib::to_string(result.error()));
}

}  // namespace outfeed::watchdog
