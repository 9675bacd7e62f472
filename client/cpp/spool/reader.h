#ifndef OUTFEED_CLIENT_CPP_SPOOL_READER_H_
#define OUTFEED_CLIENT_CPP_SPOOL_READER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "client/cpp/spool/folder.h"
#include "client/cpp/spool/outgoing.h"
#include "client/cpp/spool/record_file.h"

namespace outfeed {

// Reads the segments of a spool, whose writer may still be appending. For one thread at a time.
class SpoolReader {
 public:
  explicit SpoolReader(SpoolFolder folder) : folder_(std::move(folder)) {}

  // What the spool has for a server that needs `number` next. It is quickest when the numbers rise.
  // Damage becomes a Skip, while a file that cannot be read is an error. Past the last record of a
  // dead writer that left no End, it goes by the spool's tally, or else gives OUTCOME_LOST.
  absl::StatusOr<Outgoing> Read(uint64_t number, bool writer_is_dead);

 private:
  // Moves to the first batch at or above `number`, or else to the End.
  absl::StatusOr<std::optional<RecordHeader>> Seek(uint64_t number);
  // The last of the later segments that begins at or before `number`, or else the first of them.
  absl::StatusOr<std::optional<uint64_t>> LaterSegment(uint64_t number) const;

  const SpoolFolder folder_;
  std::unique_ptr<RecordFile> file_;
  // The first number of the segment being read, or 0.
  uint64_t segment_ = 0;
  uint64_t offset_ = 0;
  // The highest number that lies before that place.
  uint64_t passed_number_ = 0;
  // Whether something other than a record follows that number.
  bool damaged_ = false;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_SPOOL_READER_H_
