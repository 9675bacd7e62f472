#include "server/series/segment.h"

#include <algorithm>

#include "server/store/layout.h"
#include "status/macros.h"

// The index is, for each page, its first key and its blob. A page is, for each of its packs, the
// pack's blob and the heads of the streams in it.

namespace outfeed {
namespace {

void PutKey(const StreamKey& key, std::string& out) {
  out += key.kind;
  PutSized(key.name, out);
  PutFixed(key.slot, out);
}

StreamKey ReadKey(ByteReader& in) { return {in.Fixed<char>(), in.Sized(), in.Fixed<uint8_t>()}; }

void PutHead(const StreamHead& head, std::string& out) {
  PutKey(head.key, out);
  head.extent.Encode(kOrigin, out);
  PutVarint(head.first.place_in_batch, out);
  PutVarint(WrappingMinus(head.first.time_ms, head.extent.time_ms.low), out);
  PutVarint(WrappingMinus(head.first.step, head.extent.step.low), out);
}

StreamHead ReadHead(ByteReader& in) {
  StreamHead head{.key = ReadKey(in), .extent = Extent::Decode(kOrigin, in)};
  head.first = {.batch = head.extent.batch.low,
                .place_in_batch = static_cast<uint32_t>(in.Varint()),
                .time_ms = WrappingPlus(head.extent.time_ms.low, in.Varint()),
                .step = WrappingPlus(head.extent.step.low, in.Varint())};
  return head;
}

}  // namespace

absl::StatusOr<std::string> ReadSpine(BlobCache& blobs, std::string_view partition,
                                      const SpineLocation& location) {
  OUTFEED_ASSIGN_OR_RETURN(const auto pack, blobs.Get(partition, kSegmentTag, location.pack));
  if (uint64_t{location.offset} + location.size > pack->size()) return Damaged("a segment");
  return pack->substr(location.offset, location.size);
}

absl::Status SegmentWriter::Add(const StreamHead& head, std::string_view spine) {
  if (page_.empty() && heads_.empty()) PutKey(head.key, index_);
  PutHead(head, heads_);
  PutVarint(spine.size(), heads_);
  pack_ += spine;
  if (pack_.size() >= page_bytes_) OUTFEED_RETURN_IF_ERROR(ClosePack());
  return page_.size() >= page_bytes_ ? ClosePage() : absl::OkStatus();
}

absl::StatusOr<Segment> SegmentWriter::Finish() && {
  if (!heads_.empty()) OUTFEED_RETURN_IF_ERROR(ClosePack());
  if (!page_.empty()) OUTFEED_RETURN_IF_ERROR(ClosePage());
  OUTFEED_ASSIGN_OR_RETURN(const BlobId index, Write(index_));
  return Segment{index, total_bytes_};
}

absl::StatusOr<BlobId> SegmentWriter::Write(std::string& bytes) {
  total_bytes_ += bytes.size();
  return blobs_.Add(kSegmentTag, std::exchange(bytes, {}));
}

absl::Status SegmentWriter::ClosePack() {
  OUTFEED_ASSIGN_OR_RETURN(const BlobId pack, Write(pack_));
  PutVarint(pack.index, page_);
  PutSized(std::exchange(heads_, {}), page_);
  return absl::OkStatus();
}

absl::Status SegmentWriter::ClosePage() {
  OUTFEED_ASSIGN_OR_RETURN(const BlobId page, Write(page_));
  PutVarint(page.index, index_);
  return absl::OkStatus();
}

absl::StatusOr<SegmentCursor> SegmentCursor::Open(BlobCache& blobs, std::string partition,
                                                  const Segment& segment, const StreamKey& start) {
  OUTFEED_ASSIGN_OR_RETURN(auto cursor, OpenBefore(blobs, std::move(partition), segment, start));
  do {
    OUTFEED_RETURN_IF_ERROR(cursor.Next());
  } while (!cursor.done() && cursor.head().key < start);
  return cursor;
}

absl::StatusOr<SegmentCursor> SegmentCursor::OpenBefore(BlobCache& blobs, std::string partition,
                                                        const Segment& segment,
                                                        const StreamKey& start) {
  OUTFEED_ASSIGN_OR_RETURN(const auto index, blobs.Get(partition, kSegmentTag, segment.index));
  SegmentCursor cursor(blobs, std::move(partition), segment.index.commit);
  ByteReader in(*index);
  while (!in.done()) {
    if (ReadKey(in) <= start) cursor.pages_.clear();
    cursor.pages_.push_back(in.Varint());
  }
  if (!in.ok()) return Damaged("the index of a segment");
  std::ranges::reverse(cursor.pages_);
  return cursor;
}

absl::Status SegmentCursor::Next() {
  if (rest_of_pack_.done()) {
    if (rest_of_page_.done()) {
      done_ = pages_.empty();
      if (done_) return absl::OkStatus();
      const BlobId page = {spine_.pack.commit, pages_.back()};
      pages_.pop_back();
      OUTFEED_ASSIGN_OR_RETURN(page_, blobs_->Get(partition_, kSegmentTag, page));
      rest_of_page_ = ByteReader(*page_);
    }
    spine_ = {.pack = {spine_.pack.commit, static_cast<uint32_t>(rest_of_page_.Varint())}};
    rest_of_pack_ = ByteReader(rest_of_page_.Sized());
  }
  head_ = ReadHead(rest_of_pack_);
  spine_.offset += spine_.size;
  spine_.size = rest_of_pack_.Varint();
  return rest_of_pack_.ok() ? absl::OkStatus() : Damaged("a page of a segment");
}

}  // namespace outfeed
