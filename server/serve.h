#ifndef OUTFEED_SERVER_SERVE_H_
#define OUTFEED_SERVER_SERVE_H_

#include <csignal>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/store/store.h"
#include "server/store/store_uri.h"
#include "server/transport/address.h"
#include "server/transport/auth/security.h"

namespace outfeed {

struct ServeOptions {
  std::string data_folder = "./outfeed-data";
  Address grpc = {"127.0.0.1", 7411};
  Address http = {"127.0.0.1", 7412};
  // Either may be empty.
  std::string port_file;
  std::string config_file;
  SecurityOptions security;
  StoreUriOptions store;
  bool decode_only = false;
};

// Runs the server until SIGTERM or SIGINT, then drains it. SIGHUP has it read its config again.
// Call it before starting any thread.
absl::Status Serve(const ServeOptions& options);

// Opens the shared store, for a server that is starting. For as long as the database does not
// answer it keeps trying, and tells probes at `http` that the server is alive but not ready.
// Returns null if one of `endings`, which must be blocked, arrives first.
absl::StatusOr<std::unique_ptr<Store>> AwaitStore(const std::string& uri, const Address& http,
                                                  const SecurityOptions& security,
                                                  const sigset_t& endings);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVE_H_
