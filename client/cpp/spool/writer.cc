#include "client/cpp/spool/writer.h"

#include <filesystem>
#include <system_error>

#include "status/macros.h"

namespace outfeed {

absl::Status SpoolWriter::Open() {
  if (is_open()) return absl::OkStatus();
  OUTFEED_ASSIGN_OR_RETURN(const auto turn, room_.Take(SharedRoom::kFolderBytes, /*held=*/0));
  OUTFEED_ASSIGN_OR_RETURN(locks_, folder_.Create(header_, sends_));
  return absl::OkStatus();
}

absl::Status SpoolWriter::Append(RecordType type, uint64_t number, std::string_view payload) {
  if (file_ != nullptr && file_->IsRemoved()) file_.reset();
  // Someone may have removed the whole folder.
  if (std::error_code error;
      file_ == nullptr && !std::filesystem::exists(folder_.path(), error) && !error) {
    Close();
  }
  OUTFEED_RETURN_IF_ERROR(Open());
  const size_t record_bytes = kRecordHeaderBytes + payload.size();
  OUTFEED_ASSIGN_OR_RETURN(const auto turn, room_.Take(record_bytes, bytes_ + record_bytes));
  if (file_ == nullptr) {
    OUTFEED_ASSIGN_OR_RETURN(
        file_, RecordFile::Open(folder_.SegmentPath(number), RecordFile::Mode::kReplace));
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
  segment.bytes += record_bytes;
  bytes_ += record_bytes;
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
