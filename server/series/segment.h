// A segment holds the spines of many streams for one stretch of a shard's history. Its pages list
// the streams in order, its packs hold their spines, and its index finds the page for a name.

#ifndef OUTFEED_SERVER_SERIES_SEGMENT_H_
#define OUTFEED_SERVER_SERIES_SEGMENT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/series/blobs.h"
#include "server/series/kinds/extent.h"
#include "server/series/piece.h"

namespace outfeed {

struct StreamKey {
  // The kTag of its kind.
  char kind = 0;
  std::string_view name;
  uint8_t slot = 0;

  auto operator<=>(const StreamKey&) const = default;
};

// The first record of a stream. It places the name among the others, and the attempt among steps.
struct FirstRecord {
  int64_t batch = 0;
  uint32_t place_in_batch = 0;
  int64_t time_ms = 0;
  int64_t step = 0;
};

struct StreamHead {
  StreamKey key;
  FirstRecord first;
  Extent extent;
};

struct SpineLocation {
  BlobId pack;
  uint32_t offset = 0;
  uint32_t size = 0;
};

struct Segment {
  BlobId index;
  uint64_t bytes = 0;
};

// The spine as EncodePieces wrote it.
absl::StatusOr<std::string> ReadSpine(BlobCache& blobs, std::string_view partition,
                                      const SpineLocation& location);

class SegmentWriter {
 public:
  SegmentWriter(BlobWriter& blobs, size_t page_bytes) : blobs_(blobs), page_bytes_(page_bytes) {}

  // In order of key.
  absl::Status Add(const StreamHead& head, std::string_view spine);
  absl::StatusOr<Segment> Finish() &&;

 private:
  absl::StatusOr<BlobId> Write(std::string& bytes);
  absl::Status ClosePack();
  absl::Status ClosePage();

  BlobWriter& blobs_;
  const size_t page_bytes_;
  std::string index_;
  std::string page_;
  std::string pack_;
  // The heads of the streams in `pack_`, each with the size of its spine.
  std::string heads_;
  uint64_t total_bytes_ = 0;
};

// Goes through the streams of a segment in order of key.
class SegmentCursor {
 public:
  // Stands on the first stream from `start` on.
  static absl::StatusOr<SegmentCursor> Open(BlobCache& blobs, std::string partition,
                                            const Segment& segment, const StreamKey& start);

  // Stands before the page that has `start`. Call Next first.
  static absl::StatusOr<SegmentCursor> OpenBefore(BlobCache& blobs, std::string partition,
                                                  const Segment& segment, const StreamKey& start);

  bool done() const { return done_; }
  // Valid until Next.
  const StreamHead& head() const { return head_; }
  const SpineLocation& spine() const { return spine_; }

  // After a failure, another call goes on past what could not be read.
  absl::Status Next();

 private:
  SegmentCursor(BlobCache& blobs, std::string partition, CommitId commit)
      : blobs_(&blobs), partition_(std::move(partition)), spine_{.pack = {commit}} {}

  BlobCache* blobs_;
  std::string partition_;
  // The pages not yet begun, the next one last.
  std::vector<uint32_t> pages_;
  BlobCache::Blob page_;
  ByteReader rest_of_page_{""};
  ByteReader rest_of_pack_{""};
  bool done_ = false;
  StreamHead head_;
  SpineLocation spine_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_SEGMENT_H_
