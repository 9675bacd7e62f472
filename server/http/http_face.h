#ifndef OUTFEED_SERVER_HTTP_HTTP_FACE_H_
#define OUTFEED_SERVER_HTTP_HTTP_FACE_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "server/api/address.h"
#include "server/api/method_table.h"

namespace outfeed {

// Serves the probes, and every unary method as JSON at POST /api/v1/<Method>.
class HttpFace {
 public:
  // `methods` must outlive it. `readiness` answers /readyz, on any thread.
  static absl::StatusOr<std::unique_ptr<HttpFace>> Start(const Address& address,
                                                         const MethodTable& methods,
                                                         std::function<absl::Status()> readiness);

  // Takes no more requests, and cancels those under way.
  virtual ~HttpFace() = default;

  virtual int port() const = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_HTTP_HTTP_FACE_H_
