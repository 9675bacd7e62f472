#ifndef OUTFEED_SERVER_SETTINGS_H_
#define OUTFEED_SERVER_SETTINGS_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/services/core.h"
#include "server/transport/auth/authenticator.h"

namespace outfeed {

// What the config file says, checked, and with its models loaded.
struct ServerSettings {
  CoreOptions core;
  StreamLimits streams;
};

// An empty `path` gives the defaults.
absl::StatusOr<ServerSettings> ReadServerSettings(const std::string& path);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SETTINGS_H_
