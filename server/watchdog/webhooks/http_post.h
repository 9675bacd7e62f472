#ifndef OUTFEED_SERVER_WATCHDOG_WEBHOOKS_HTTP_POST_H_
#define OUTFEED_SERVER_WATCHDOG_WEBHOOKS_HTTP_POST_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace outfeed::watchdog {

struct HttpTarget {
  // Fails, without repeating the URL, unless it is http or https and well formed.
  static absl::StatusOr<HttpTarget> Parse(const std::string& url);

  std::string url;
  // "https://host:443". It holds no secret, unlike the path.
  std::string origin;
  // Such a host is reached without the environment's proxy, which would take it for its own.
  bool is_loopback = false;
  std::map<std::string, std::string> headers;
  // The system's certificates if empty.
  std::string ca_file;
};

struct HttpAnswer {
  int status = 0;
  absl::Duration retry_after;
};

// Blocks for at most 10 seconds. It follows no redirect, and reads no body.
absl::StatusOr<HttpAnswer> PostJson(const HttpTarget& target, const std::string& body);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WEBHOOKS_HTTP_POST_H_
