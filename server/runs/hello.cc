#include "server/runs/hello.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "server/runs/roster.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxRunNameBytes = 512;
constexpr size_t kMaxIdBytes = 64;
constexpr size_t kMaxLaunchIdBytes = 256;
constexpr size_t kMaxHostBytes = 255;
constexpr int kMaxLogIds = 4;
// A smaller offset is more likely the network's delay than a wrong clock, and would only add noise
// to the order of writers that started close together.
constexpr absl::Duration kMinClockOffset = absl::Milliseconds(500);

absl::Status CheckLength(std::string_view field, std::string_view text, size_t least, size_t most) {
  if (text.size() >= least && text.size() <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s has %d bytes, and must have %d to %d", field, text.size(), least, most));
}

absl::Status CheckSource(const v1::Writer& writer) {
  const v1::ImportSource& source = writer.source();
  if (writer.kind() != v1::WRITER_KIND_SIDE_JOB || source.log_ids_size() > kMaxLogIds) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a writer with a source must be a side job, and have at most ", kMaxLogIds, " log_ids"));
  }
  for (const std::string& id : source.log_ids()) {
    OUTFEED_RETURN_IF_ERROR(CheckLength("a log's id", id, 1, kMaxIdBytes));
  }
  return CheckLength("the import's id", source.import_id(), 1, kMaxIdBytes);
}

absl::Status CheckWriter(const v1::Writer& writer) {
  OUTFEED_RETURN_IF_ERROR(CheckRunName(writer.run()));
  OUTFEED_RETURN_IF_ERROR(CheckLength("the writer's id", writer.id(), 1, kMaxIdBytes));
  OUTFEED_RETURN_IF_ERROR(CheckLength("the launch id", writer.launch_id(), 0, kMaxLaunchIdBytes));
  if (!v1::WriterKind_IsValid(writer.kind())) {
    return absl::InvalidArgumentError(absl::StrCat("unknown writer kind ", writer.kind()));
  }
  if (writer.rank() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", writer.rank(), " is past the limit of ", kMaxRank));
  }
  if (writer.has_source()) OUTFEED_RETURN_IF_ERROR(CheckSource(writer));
  if (writer.kind() != v1::WRITER_KIND_CHILD) return absl::OkStatus();
  if (writer.parent_id() == writer.id()) {
    return absl::InvalidArgumentError("a child needs an id of its own, not its parent's");
  }
  return CheckLength("a child's parent_id", writer.parent_id(), 1, kMaxIdBytes);
}

}  // namespace

absl::Status CheckRunName(std::string_view name) {
  const size_t slash = name.find('/');
  if (slash == std::string_view::npos || slash == 0 || slash + 1 == name.size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the run name ", Quoted(name), " must have the form project/name, as in speech/baseline"));
  }
  if (std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the run name ", Quoted(name), " has a control character"));
  }
  return CheckLength("the run name", name, 0, kMaxRunNameBytes);
}

absl::StatusOr<Introduction> ReadHello(const v1::Hello& hello, absl::Time received) {
  const v1::Writer& given = hello.writer();
  OUTFEED_RETURN_IF_ERROR(CheckWriter(given));
  const absl::Duration measured = hello.sent_time_us() == 0
                                      ? absl::ZeroDuration()
                                      : received - absl::FromUnixMicros(hello.sent_time_us());
  const auto corrected = [&](int64_t time_us, absl::Duration offset) {
    return time_us == 0 ? received : absl::FromUnixMicros(time_us) + offset;
  };

  Introduction introduction;
  if (absl::AbsDuration(measured) >= kMinClockOffset) introduction.clock_offset = measured;
  const auto member = [&](const std::string& id, v1::WriterKind kind, int64_t start_time_us) {
    storage::Member made;
    made.set_tracked(true);
    made.set_enrolled_us(absl::ToUnixMicros(received));
    v1::Writer& writer = *made.mutable_writer();
    writer.set_id(id);
    writer.set_kind(kind);
    writer.set_rank(given.rank());
    writer.set_world_size(given.world_size());
    writer.set_launch_id(given.launch_id());
    writer.set_restart_count(given.restart_count());
    writer.set_process_nonce(given.process_nonce());
    if (given.has_resume_step()) writer.set_resume_step(given.resume_step());
    writer.set_start_time_us(
        absl::ToUnixMicros(corrected(start_time_us, introduction.clock_offset)));
    writer.set_host(Truncated(given.host(), kMaxHostBytes));
    return made;
  };

  const bool unspecified = given.kind() == v1::WRITER_KIND_UNSPECIFIED;
  introduction.member =
      member(given.id(), unspecified ? v1::WRITER_KIND_RANK : given.kind(), given.start_time_us());
  introduction.member.mutable_writer()->set_pid(given.pid());
  if (given.has_source()) {
    v1::ImportSource& source = *introduction.member.mutable_writer()->mutable_source();
    source.set_import_id(given.source().import_id());
    *source.mutable_log_ids() = given.source().log_ids();
  }
  introduction.started_by = corrected(given.start_time_us(), measured);
  if (given.kind() == v1::WRITER_KIND_CHILD) {
    introduction.member.mutable_writer()->set_parent_id(given.parent_id());
    introduction.parent =
        member(given.parent_id(), v1::WRITER_KIND_RANK, given.parent_start_time_us());
    introduction.started_by = corrected(given.parent_start_time_us(), measured);
  }
  return introduction;
}

}  // namespace outfeed
