#ifndef OUTFEED_SERVER_SERVICES_CORE_H_
#define OUTFEED_SERVER_SERVICES_CORE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "decoder/service/decode_service.h"
#include "server/admin/retention/policy.pb.h"
#include "server/base/clock.h"
#include "server/ingest/series_limit.h"
#include "server/services/method_table.h"
#include "server/services/run_series.h"
#include "server/store/store.h"
#include "server/watchdog/watchdog.h"

namespace outfeed {

struct CoreOptions {
  ctc::DecodeService decoder;
  size_t max_series_per_run = SeriesLimit::kDefaultMaxNames;
  WatchdogSettings watchdog;
  // It must have passed CheckRetention.
  config::Retention retention;
  metrics::RunSeriesOptions metrics;
};

// All of the server but its sockets: the methods, and the threads and caches behind them.
class Core {
 public:
  // Resumes the work that an earlier server left in `store`, which must outlive the core.
  static absl::StatusOr<std::unique_ptr<Core>> Start(Store& store, Clock clock,
                                                     const CoreOptions& options = {});

  // One that has the methods of decoding, and no others.
  static absl::StatusOr<std::unique_ptr<Core>> StartDecodeOnly(ctc::DecodeService decoder);

  // Every call must have ended. It finishes what they left queued, and seals for a moment.
  virtual ~Core() = default;

  virtual const MethodTable& methods() const = 0;

  // What /metrics shows of the jobs that are connected here. It must not outlive the core.
  virtual metrics::RunExposition ExposeRuns() = 0;

  // It interrupts no call. One thread at a time may call it.
  virtual void Reconfigure(const CoreOptions& options) = 0;

  // Ends the calls that would otherwise go on: ingest streams, once what they have sent is
  // acknowledged, and waiting tails.
  virtual void EndLongCalls() = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_CORE_H_
