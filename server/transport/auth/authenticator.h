#ifndef OUTFEED_SERVER_TRANSPORT_AUTH_AUTHENTICATOR_H_
#define OUTFEED_SERVER_TRANSPORT_AUTH_AUTHENTICATOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/admin/tokens/revoked_tokens.h"
#include "server/base/clock.h"
#include "server/base/grant.h"
#include "server/services/method_table.h"
#include "sockets/owner.h"

namespace outfeed {

class Store;

// Who a caller is.
struct Caller {
  std::shared_ptr<const Grant> grant;
  // Of its token. Empty on a server that has none.
  std::string digest;
};

// What a request shows of who sent it.
struct Credentials {
  // Empty if it sent none.
  std::string token;
  // The two ends of its connection.
  SocketAddress from;
  SocketAddress to;
};

// Whom a server serves while it has no tokens.
enum class Audience { kOwnUser, kAnyone };

struct StreamLimits {
  size_t in_all = 32'768;
  size_t per_token = 16'384;
};

// The one check of who may do what, for every transport of the server. It holds a copy of the
// store's tokens. Any thread may call it, and only Reload blocks.
class Authenticator {
 public:
  // Reload must be called this often.
  static constexpr absl::Duration kReloadInterval = absl::Milliseconds(500);

  // With no store there are no tokens. Call Reload before all else.
  Authenticator(Store* store, Audience audience, StreamLimits limits, Clock clock,
                std::optional<RevokedTokens> revoked = std::nullopt);

  // Streams that are open stay so.
  void SetLimits(StreamLimits limits);

  // Reads the tokens, and ends the streams of those that no longer hold.
  absl::Status Reload();

  bool requires_tokens() const;

  // Checks all that does not depend on the request.
  absl::StatusOr<Caller> Admit(const Credentials& credentials, const Access& access) const;

  // Fails if the token has been revoked or has expired since it was admitted.
  absl::Status Recheck(const Caller& caller) const;

  // Counts a stream against the limits until the result is destroyed, which must be before the
  // authenticator is. `end` is called if the caller's token ceases to hold, perhaps again, and even
  // just after that.
  absl::StatusOr<std::shared_ptr<void>> HoldStream(const Caller& caller,
                                                   std::function<void(absl::Status)> end);

 private:
  struct Holder {
    std::shared_ptr<const Grant> grant;
    absl::Time expiry;
  };
  using Streams = absl::flat_hash_map<uint64_t, std::function<void(absl::Status)>>;

  absl::StatusOr<Caller> Identify(std::string_view digest) const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  absl::Status ReadTokens();
  void EndLapsedStreams();
  void Release(const std::string& digest, uint64_t stream);

  Store* const store_;
  const Audience audience_;
  const Clock clock_;
  // Held across a reload, so that an older copy never follows a newer one.
  absl::Mutex reload_mutex_;
  std::optional<RevokedTokens> revoked_ ABSL_GUARDED_BY(reload_mutex_);
  mutable absl::Mutex mutex_ ABSL_ACQUIRED_AFTER(reload_mutex_);
  StreamLimits limits_ ABSL_GUARDED_BY(mutex_);
  bool requires_tokens_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Time read_time_ ABSL_GUARDED_BY(mutex_);
  // Both by digest.
  absl::flat_hash_map<std::string, Holder> holders_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Streams> streams_ ABSL_GUARDED_BY(mutex_);
  size_t open_streams_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_stream_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_AUTH_AUTHENTICATOR_H_
