#ifndef OUTFEED_SERVER_TRANSPORT_AUTH_SECURITY_OPTIONS_H_
#define OUTFEED_SERVER_TRANSPORT_AUTH_SECURITY_OPTIONS_H_

#include <string>
#include <vector>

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

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TRANSPORT_AUTH_SECURITY_OPTIONS_H_
