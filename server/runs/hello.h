#ifndef OUTFEED_SERVER_RUNS_HELLO_H_
#define OUTFEED_SERVER_RUNS_HELLO_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "outfeed/v1/ingest.pb.h"
#include "server/runs/records.pb.h"

namespace outfeed {

absl::Status CheckRunName(std::string_view name);

// What a Hello says, checked and in the server's time.
struct Introduction {
  storage::Member member;
  // For a child: the rank that it descends from, which may not have connected yet.
  std::optional<storage::Member> parent;
  absl::Duration clock_offset;
  // When the writer, or a child's parent, started. The network's delay can only make it later than
  // the truth, so a writer that starts after a deletion is never taken for one from before.
  absl::Time started_by;
};

absl::StatusOr<Introduction> ReadHello(const v1::Hello& hello, absl::Time received);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_HELLO_H_
