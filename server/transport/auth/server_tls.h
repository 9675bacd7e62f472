#ifndef OUTFEED_SERVER_TRANSPORT_AUTH_SERVER_TLS_H_
#define OUTFEED_SERVER_TRANSPORT_AUTH_SERVER_TLS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/admin/tokens/certificates.h"
#include "server/base/clock.h"

namespace outfeed {

// What both ports present and demand in a TLS handshake, kept up to date. Any thread may call it.
class ServerTls {
 public:
  struct Options {
    std::string certificate_file;
    std::string key_file;
    // Without those files, this authority signs a certificate for these names and for the
    // machine's own names and addresses.
    KeyPair authority;
    std::vector<std::string> names;
    // If given, clients must present a certificate that an authority in it signed.
    std::string client_authority_file;
  };

  struct Material {
    KeyPair pair;
    std::string client_authorities;

    bool operator==(const Material&) const = default;
  };

  static absl::StatusOr<std::unique_ptr<ServerTls>> Load(Options options, Clock clock);

  // For one thread at a time. It takes up changed files, and renews a certificate of its own making
  // each month. After a failure, what was in use stays so.
  absl::Status Refresh();

  // The same object until something changes.
  std::shared_ptr<const Material> material() const;

 private:
  ServerTls(Options options, Clock clock)
      : options_(std::move(options)), clock_(std::move(clock)) {}

  absl::StatusOr<KeyPair> CurrentPair();

  const Options options_;
  const Clock clock_;
  KeyPair issued_;
  absl::Time renewal_time_ = absl::InfinitePast();
  mutable absl::Mutex mutex_;
  std::shared_ptr<const Material> material_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_AUTH_SERVER_TLS_H_
