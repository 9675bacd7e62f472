#include "client/cpp/spool/reader.h"

#include <string>
#include <vector>

#include "status/macros.h"

namespace outfeed {
namespace {

constexpr std::string_view kDamaged = "the batch was damaged in the spool";
constexpr std::string_view kMissing = "the batch is missing from the spool";
constexpr std::string_view kUnwritten = "the spool could not be written, and the server was away";

v1::End LostEnd() {
  v1::End end;
  end.set_outcome(v1::OUTCOME_LOST);
  return end;
}

}  // namespace

absl::StatusOr<Outgoing> SpoolReader::Read(uint64_t number, bool writer_is_dead) {
  OUTFEED_ASSIGN_OR_RETURN(const std::optional<RecordHeader> header, Seek(number));
  if (!header) {
    if (!writer_is_dead) return Outgoing();
    // A segment's name alone shows that batches came before it.
    if (number < segment_) return SkipOf(number, segment_ - 1, kMissing);
    if (damaged_ && number <= passed_number_ + 1) {
      return SkipOf(number, passed_number_ + 1, kDamaged);
    }
    const std::optional<SpoolTally> tally = folder_.ReadTally();
    if (!tally) return LostEnd();
    if (number > tally->last_number) return tally->end;
    v1::Skip skip = SkipOf(number, tally->last_number, kUnwritten);
    if (tally->end.has_logged()) *skip.mutable_logged() = tally->end.logged();
    return skip;
  }
  if (header->number > number) return SkipOf(number, header->number - 1, kMissing);
  OUTFEED_ASSIGN_OR_RETURN(std::optional<std::string> payload, file_->ReadPayload(*header));
  if (header->type == RecordType::kEnd) {
    v1::End end;
    return payload && end.ParseFromString(*payload) ? end : LostEnd();
  }
  if (!payload) return SkipOf(number, number, kDamaged);
  return std::make_shared<const std::string>(*std::move(payload));
}

absl::StatusOr<std::optional<RecordHeader>> SpoolReader::Seek(uint64_t number) {
  if (number <= passed_number_) {
    file_.reset();
    segment_ = passed_number_ = 0;
    damaged_ = false;
  }
  // A segment is left only when it is read to its end after a later one has been seen, since its
  // writer may append to it until then.
  std::optional<uint64_t> later;
  while (true) {
    RecordFile::Search found;
    if (file_ != nullptr) {
      OUTFEED_ASSIGN_OR_RETURN(found, file_->Find(offset_));
    }
    if (const std::optional<RecordHeader>& header = found.header) {
      const bool is_batch = header->type == RecordType::kBatch;
      if (header->type == RecordType::kEnd || (is_batch && header->number >= number)) return header;
      if (is_batch) passed_number_ = header->number;
      damaged_ = !is_batch && (damaged_ || found.passed_damage);
      offset_ = header->end();
      continue;
    }
    damaged_ |= found.passed_damage;
    if (!later) {
      OUTFEED_ASSIGN_OR_RETURN(later, LaterSegment(number));
      if (!later) return std::nullopt;
      continue;
    }
    auto file = RecordFile::Open(folder_.SegmentPath(*later));
    if (!file.ok() && !absl::IsNotFound(file.status())) return file.status();
    file_ = file.ok() ? *std::move(file) : nullptr;
    segment_ = *std::exchange(later, std::nullopt);
    offset_ = 0;
    passed_number_ = segment_ - 1;
    damaged_ = false;
  }
}

absl::StatusOr<std::optional<uint64_t>> SpoolReader::LaterSegment(uint64_t number) const {
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<uint64_t> segments, folder_.Segments());
  std::optional<uint64_t> chosen;
  for (const uint64_t first : segments) {
    if (first > segment_ && (!chosen || first <= number)) chosen = first;
  }
  return chosen;
}

}  // namespace outfeed
