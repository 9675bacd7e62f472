#include "client/cpp/spool/writer.h"

#include "status/macros.h"

namespace outfeed {

absl::Status SpoolWriter::Open() {
  if (is_open()) return absl::OkStatus();
  OUTFEED_ASSIGN_OR_RETURN(locks_, folder_.Create(header_, sends_));
  return absl::OkStatus();
}

absl::Status SpoolWriter::Append(RecordType type, uint64_t number, std::string_view payload) {
  OUTFEED_RETURN_IF_ERROR(Open());
  if (file_ == nullptr || file_->IsRemoved()) {
    auto file = RecordFile::Open(folder_.SegmentPath(number), RecordFile::Mode::kReplace);
    if (absl::IsNotFound(file.status())) {
      // Someone has removed the folder.
      Close();
      OUTFEED_RETURN_IF_ERROR(Open());
      file = RecordFile::Open(folder_.SegmentPath(number), RecordFile::Mode::kReplace);
    }
    OUTFEED_ASSIGN_OR_RETURN(file_, std::move(file));
    segments_.push_back({number, number});
  }
  Segment& segment = segments_.back();
  if (absl::Status status = file_->Append(type, number, payload); !status.ok()) {
    // Nothing may follow a torn record.
    file_.reset();
    if (segment.bytes == 0) {
      // Another process may have it open, and would not see a new file of the same name.
      if (sends_) folder_.RemoveSegment(segment.first_number);
      segments_.pop_back();
    }
    return status;
  }
  segment.last_number = number;
  segment.bytes += kRecordHeaderBytes + payload.size();
  bytes_ += kRecordHeaderBytes + payload.size();
  if (segment.bytes >= segment_bytes_) file_.reset();
  return absl::OkStatus();
}

void SpoolWriter::Trim(uint64_t durable_number) {
  while (!segments_.empty() && segments_.front().last_number <= durable_number) {
    folder_.RemoveSegment(segments_.front().first_number);
    bytes_ -= segments_.front().bytes;
    segments_.pop_front();
  }
  if (segments_.empty()) file_.reset();
}

void SpoolWriter::Close() {
  file_.reset();
  locks_ = {};
}

}  // namespace outfeed
