#include "server/watchdog/webhooks/http_post.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace outfeed::watchdog {
namespace {

// The libraries' own default lies where they were built, which a packaged server does not have.
const char* SystemCertificates() {
  if (const char* chosen = std::getenv("SSL_CERT_FILE")) return chosen;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "/etc/ssl/cert.pem";
}

}  // namespace

absl::StatusOr<HttpTarget> HttpTarget::Parse(const std::string& url) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return absl::InvalidArgumentError("its URL must begin with http:// or https://");
  }
  if (!std::ranges::all_of(url, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("its URL has a space or other character to percent-encode");
  }
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const CURLUcode code =
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), CURLU_DISALLOW_USER);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, 0);
    return std::string(
        text == nullptr ? "" : std::unique_ptr<char, void (*)(void*)>(text, curl_free).get());
  };
  const std::string host = part(CURLUPART_HOST);
  const std::string port = part(CURLUPART_PORT);
  if (code == CURLUE_USER_NOT_ALLOWED) {
    return absl::InvalidArgumentError(
        "its URL holds a user name; give an Authorization header in `headers` instead");
  }
  // After a third slash, libcurl would take the start of the secret path for the host.
  if (code != CURLUE_OK || port == "0" || url.find("///") == url.find('/')) {
    return absl::InvalidArgumentError("its URL needs a host, and a port from 1 to 65535 if any");
  }
  const bool is_ipv4 = host.find_first_not_of("0123456789.") == std::string::npos;
  return HttpTarget{
      url, absl::StrCat(part(CURLUPART_SCHEME), "://", host, port.empty() ? "" : ":", port),
      host == "localhost" || host == "[::1]" || (is_ipv4 && host.starts_with("127."))};
}

absl::StatusOr<HttpAnswer> PostJson(const HttpTarget& target, const std::string& body) {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  curl_slist_append(headers.get(), "Expect:");
  for (const auto& [name, value] : target.headers) {
    curl_slist_append(headers.get(), absl::StrCat(name, value.empty() ? ";" : ": ", value).c_str());
  }
  const std::unique_ptr<CURL, void (*)(CURL*)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = owner.get();
  curl_easy_setopt(curl, CURLOPT_URL, target.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "outfeed");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 5L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CAINFO,
                   target.ca_file.empty() ? SystemCertificates() : target.ca_file.c_str());
  if (target.is_loopback) curl_easy_setopt(curl, CURLOPT_PROXY, "");
  // Taking none of the body ends the transfer, with an error that is none if the status is known.
  const curl_write_callback refuse = [](char*, size_t, size_t, void*) -> size_t { return 0; };
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, refuse);
  const CURLcode code = curl_easy_perform(curl);
  long status = 0;
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  if (status < 200) return absl::UnavailableError(curl_easy_strerror(code));
  return HttpAnswer{static_cast<int>(status), absl::Seconds(retry_after)};
}

}  // namespace outfeed::watchdog
