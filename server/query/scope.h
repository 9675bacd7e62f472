#ifndef OUTFEED_SERVER_QUERY_SCOPE_H_
#define OUTFEED_SERVER_QUERY_SCOPE_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "outfeed/v1/query.pb.h"
#include "server/base/call.h"
#include "server/runs/catalog.h"
#include "server/series/evaluation/auc.h"
#include "server/series/snapshot.h"
#include "server/series/stream_reader.h"

namespace outfeed {

// What queries work with.
struct QueryParts {
  Catalog& catalog;
  BlobCache& blobs;
  AucCache& areas;
};

// One query's view of one run, and its choice among that run's records.
class Scope {
 public:
  static absl::StatusOr<Scope> Open(const QueryParts& parts, const Call& call, std::string_view run,
                                    const v1::Selection& selection = {});

  // Of all its records.
  Scope(const QueryParts& parts, const Call& call, RunView run)
      : parts_(parts), call_(call), run_(std::move(run)) {}

  const QueryParts& parts() const { return parts_; }
  const RunView& run() const { return run_; }
  Store& store() const { return parts_.blobs.store(); }

  // Narrows the choice to the batches after `positions`.
  void TakeOnlyAfter(Positions positions) { after_ = std::move(positions); }
  void TakeSupersededToo() { hide_superseded_ = false; }

  // The chosen records of a stream are those in this box.
  template <typename Kind>
  Box WindowOf(const RecordStream<Kind>& stream) const {
    return WindowOf(*stream.writer, stream.superseded_from);
  }

  template <typename Kind>
  StreamReader<Kind> Reader(const RecordStream<Kind>& stream, Detail detail = Detail::kAll) const {
    return StreamReader<Kind>(parts_.blobs, call_, run_, stream, detail);
  }

  // Of the chosen records.
  template <typename Kind>
  absl::StatusOr<Extent> ExtentOf(const Series<Kind>& series) const {
    Extent extent;
    for (const RecordStream<Kind>& stream : series.streams) {
      const Box window = WindowOf(stream);
      if (window.Contains(stream.extent)) {
        extent.Add(stream.extent);
      } else {
        OUTFEED_ASSIGN_OR_RETURN(const Extent part,
                                 Reader(stream, Detail::kWithoutHistograms).ExtentIn(window));
        extent.Add(part);
      }
    }
    return extent;
  }

 private:
  Box WindowOf(const WriterInfo& writer, std::optional<int64_t> superseded_from) const;

  QueryParts parts_;
  const Call& call_;
  RunView run_;
  Box box_ = Box::Everything();
  std::optional<uint32_t> rank_;
  std::optional<size_t> attempt_;
  std::vector<std::string> log_ids_;
  bool hide_superseded_ = true;
  Positions after_;
};

absl::Status CheckPattern(std::string_view pattern);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_SCOPE_H_
