#ifndef OUTFEED_CLIENT_TRANSFER_STALE_POINTS_H_
#define OUTFEED_CLIENT_TRANSFER_STALE_POINTS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "client/transfer/existing_points.h"
#include "client/transfer/import.h"
#include "client/transfer/server_calls.h"
#include "formats/logs/log_sink.h"
#include "outfeed/v1/transfer.pb.h"

namespace outfeed {

// Finds what earlier imports took from a log that the log no longer has, and must be given all of
// it. A log that now begins later, with other values, has been rotated, and what it has lost before
// there is not stale. One that shares no series with those imports is another log. For one thread.
class StalePoints : public logs::LogSink {
 public:
  struct Found {
    // Each hides the stale records of a series, with all that follow them.
    std::vector<v1::SeriesCut> cuts;
    ImportResult::Counts stale;
  };

  // `on_reading` is called now and then while it reads the run. An error ends that.
  StalePoints(ServerCalls& calls, std::string run, std::vector<std::string> log_ids,
              std::function<absl::Status()> on_reading);

  // To be called first. Says whether the run has anything from a log with one of the ids.
  absl::StatusOr<bool> ListSeries();

  absl::Status Scalars(const logs::Stamp& stamp, std::span<const logs::NamedValue> values) override;
  absl::Status Tensor(const logs::Stamp& stamp, std::string_view name,
                      const logs::LoggedTensor& tensor) override;
  absl::Status Config(std::string_view /*json*/) override { return absl::OkStatus(); }

  // The log has a record that those imports lack.
  bool has_news() const { return has_news_; }

  absl::StatusOr<Found> Finish();

 private:
  // One rank's records of one name.
  struct Stream {
    ExistingPoints::Series points;
    uint64_t count = 0;
    int64_t first_step = INT64_MAX;
    std::optional<int64_t> first_step_in_log;
    uint64_t first_fingerprint = 0;
  };
  // By rank. Empty until it has been read.
  using Streams = std::map<uint32_t, Stream>;
  using StreamsByName = absl::node_hash_map<std::string, Streams>;

  StreamsByName& NamesOf(v1::SeriesKind kind) {
    return kind == v1::SERIES_KIND_SCALAR ? scalars_ : tensors_;
  }
  absl::Status Read(v1::SeriesKind kind, std::string_view name, Streams& streams);
  absl::Status CrossOff(v1::SeriesKind kind, std::string_view name, const logs::Stamp& stamp,
                        uint64_t content);

  ServerCalls& calls_;
  const std::string run_;
  const PointSelection imported_;
  const std::function<absl::Status()> on_reading_;
  ExistingPoints points_;
  StreamsByName scalars_;
  StreamsByName tensors_;
  // Of those that the log has too. It tells whether the log has been rotated.
  const Stream* longest_ = nullptr;
  // Each of them begins with the same point, though perhaps at another step.
  bool begins_alike_ = true;
  bool values_vary_ = false;
  bool has_news_ = false;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_STALE_POINTS_H_
