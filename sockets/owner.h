// Asks Linux which user holds a TCP socket of this network namespace. It takes microseconds and
// does not wait. Any thread may call it.

#ifndef OUTFEED_SOCKETS_OWNER_H_
#define OUTFEED_SOCKETS_OWNER_H_

#include <sys/types.h>
#include <unistd.h>

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace outfeed {

struct SocketAddress {
  // A numeric IPv4 or IPv6 address, without brackets.
  std::string host;
  int port = 0;
};

// Of the end at `from` of a connection to `to`. NOT_FOUND if no process holds such a socket, as
// when it has been closed.
absl::StatusOr<uid_t> OwnerOfConnection(const SocketAddress& from, const SocketAddress& to);

// Of the listener that a connection to `address` would reach. NOT_FOUND if there is none.
absl::StatusOr<uid_t> OwnerOfListener(const SocketAddress& address);

// Some sandboxes have a kernel of their own that does not say.
absl::Status CheckOwnersAreKnown();

// Root can read all that this process can, so nothing is gained by keeping it out.
inline bool IsSelfOrRoot(uid_t user) { return user == 0 || user == geteuid(); }

}  // namespace outfeed

#endif  // OUTFEED_SOCKETS_OWNER_H_
