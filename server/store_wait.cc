#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/admin/tokens/certificates.h"
#include "server/base/log.h"
#include "server/serve.h"
#include "server/store/engines.h"
#include "server/transport/http/http_server.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr timespec kPause = {.tv_sec = 1};

// The real authority is in the store, so until then one is made up. Probes do not verify it.
absl::StatusOr<std::unique_ptr<ServerTls>> InterimTls(const SecurityOptions& security) {
  ServerTls::Options options = {.certificate_file = security.tls_cert,
                                .key_file = security.tls_key,
                                .client_authority_file = security.tls_client_ca};
  if (security.tls_cert.empty()) {
    if (!security.secure || security.no_tls) return nullptr;
    OUTFEED_ASSIGN_OR_RETURN(options.authority, NewAuthority(absl::Now()));
  }
  return ServerTls::Load(std::move(options), absl::Now);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> AwaitStore(const std::string& uri, const Address& http,
                                                  const SecurityOptions& security,
                                                  const sigset_t& endings) {
  OUTFEED_ASSIGN_OR_RETURN(const auto tls, InterimTls(security));
  // With no methods and no store, it has nothing of any run to show.
  const MethodTable no_methods;
  Authenticator authenticator(/*store=*/nullptr, Audience::kAnyone, {}, absl::Now);
  OUTFEED_RETURN_IF_ERROR(authenticator.Reload());
  const TransportParts parts = {
      no_methods, authenticator, tls.get(),
      [] { return absl::UnavailableError("the server is waiting for its database"); }};
  OUTFEED_ASSIGN_OR_RETURN(const auto server,
                           HttpServer::Start(http, parts, /*grpc_port=*/0, nullptr));

  for (absl::Status reported;;) {
    absl::StatusOr<std::unique_ptr<Store>> store = OpenStore(uri);
    if (!absl::IsUnavailable(store.status())) return store;
    if (std::exchange(reported, store.status()) != store.status()) {
      LogWarning(absl::StrCat("not ready, and will keep trying: ", reported.message()));
    }
    if (sigtimedwait(&endings, nullptr, &kPause) > 0) return nullptr;
  }
}

}  // namespace outfeed
