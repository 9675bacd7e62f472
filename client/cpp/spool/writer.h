#ifndef OUTFEED_CLIENT_CPP_SPOOL_WRITER_H_
#define OUTFEED_CLIENT_CPP_SPOOL_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "client/cpp/spool/folder.h"
#include "client/cpp/spool/record_file.h"
#include "client/cpp/spool/room.h"

namespace outfeed {

// Appends a writer's records to its spool, and holds its locks. For one thread at a time.
class SpoolWriter {
 public:
  // `sends` says whether this process delivers the spool itself. Nothing is written yet.
  // `limit_bytes` is for all spools in the root together.
  SpoolWriter(SpoolFolder folder, SpoolHeader header, bool sends, size_t segment_bytes,
              size_t limit_bytes = SIZE_MAX)
      : folder_(std::move(folder)),
        header_(std::move(header)),
        sends_(sends),
        segment_bytes_(segment_bytes),
        room_(folder_.path().parent_path().parent_path(), limit_bytes) {}

  // Makes the folder, unless that is done.
  absl::Status Open();

  // Numbers must rise, except that one whose write failed may be tried again.
  absl::Status Append(RecordType type, uint64_t number, std::string_view payload);

  // Removes the segments whose records are all at or below `durable_number`.
  void Trim(uint64_t durable_number);

  // Lets go of the locks, so that another process can deliver what is left.
  void Close();

  bool is_open() const { return locks_.write != nullptr; }
  size_t bytes() const { return bytes_; }
  const SharedRoom& room() const { return room_; }

 private:
  struct Segment {
    uint64_t first_number;
    uint64_t last_number;
    size_t bytes = 0;
  };

  const SpoolFolder folder_;
  const SpoolHeader header_;
  const bool sends_;
  const size_t segment_bytes_;
  SharedRoom room_;
  SpoolLocks locks_;
  std::deque<Segment> segments_;
  // The last segment, while it takes more.
  std::unique_ptr<RecordFile> file_;
  size_t bytes_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_SPOOL_WRITER_H_
