#ifndef OUTFEED_SERVER_STORE_WAIT_H_
#define OUTFEED_SERVER_STORE_WAIT_H_

#include <csignal>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/store.h"
#include "server/transport/address.h"
#include "server/transport/auth/security.h"

namespace outfeed {

// Opens the shared store, for a server that is starting. For as long as the database does not
// answer it keeps trying, and tells probes at `http` that the server is alive but not ready.
// Returns null if one of `endings`, which must be blocked, arrives first.
absl::StatusOr<std::unique_ptr<Store>> AwaitStore(const std::string& uri, const Address& http,
                                                  const SecurityOptions& security,
                                                  const sigset_t& endings);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_WAIT_H_
