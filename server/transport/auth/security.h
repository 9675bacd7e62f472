#ifndef OUTFEED_SERVER_TRANSPORT_AUTH_SECURITY_H_
#define OUTFEED_SERVER_TRANSPORT_AUTH_SECURITY_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/services/method_table.h"
#include "server/transport/address.h"
#include "server/transport/auth/authenticator.h"
#include "server/transport/auth/server_tls.h"

namespace outfeed {

// The server's flags of the same names. docs/security.md describes them.
struct SecurityOptions {
  bool secure = false;
  bool insecure = false;
  bool reset_admin_token = false;
  bool no_tls = false;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::vector<std::string> tls_names;
};

// A server's tokens and TLS: what its flags and its store make of them, and the thread that keeps
// them up to date.
class Security {
 public:
  struct Site {
    // Null if the server has none. It must outlive this.
    Store* store = nullptr;
    // Gets the first admin token and the authority's certificate.
    std::string data_folder;
    // Where the server is about to listen.
    std::vector<Address> addresses;
    StreamLimits stream_limits;
  };

  // Fails if the server would be open to other machines without having been told so.
  static absl::StatusOr<std::unique_ptr<Security>> Start(const SecurityOptions& options,
                                                         const Site& site);

  // Every call must have ended.
  virtual ~Security() = default;

  virtual Authenticator& authenticator() = 0;
  // Null for no TLS.
  virtual const ServerTls* tls() const = 0;

  // Adds the methods of access.proto.
  virtual void AddMethods(MethodTable& table) = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_AUTH_SECURITY_H_
