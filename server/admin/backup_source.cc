#include "server/admin/backup_source.h"

#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "formats/backup/backup_folder.h"
#include "server/base/log.h"
#include "server/runs/records.pb.h"
#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kPageBytes = 1 << 20;
constexpr size_t kMaxBackups = 8;
constexpr absl::Duration kAbandonedAfter = absl::Minutes(1);

// All progress is in the token, so a page can be asked for again.
struct Place {
  uint64_t id = 0;
  std::string next_key;
  v1::BackupSummary so_far;

  std::string Encode() const {
    std::string token;
    PutFixed(id, token);
    PutSized(next_key, token);
    return token + so_far.SerializeAsString();
  }

  static absl::StatusOr<Place> Decode(std::string_view token) {
    ByteReader in(token);
    Place place{in.Fixed<uint64_t>(), std::string(in.Sized())};
    if (in.ok() && place.so_far.ParseFromString(in.rest())) return place;
    return absl::InvalidArgumentError("the page token is none that StartBackup led to");
  }
};

bool NamesARun(std::string_view partition, std::string_view key, std::string_view value) {
  storage::NameRecord name;
  return partition == kCatalogPartition && key.starts_with(kNameTag) &&
         name.ParseFromString(value) && !name.run_id().empty();
}

}  // namespace

BackupSource::BackupSource(EmbeddedStore& store, Clock clock)
    : store_(store), clock_(std::move(clock)) {
  expiry_.Start("backups", clock_, kAbandonedAfter / 6, [this] {
    absl::MutexLock lock(mutex_);
    DropAbandoned();
  });
}

void BackupSource::DropAbandoned() {
  const absl::Time now = clock_();
  std::erase_if(backups_,
                [&](const auto& b) { return now - b.second.last_used > kAbandonedAfter; });
}

absl::StatusOr<std::string> BackupSource::Start() {
  absl::BitGen random;
  Place place{absl::Uniform<uint64_t>(random)};
  place.so_far.set_format_version(kBackupFormatVersion);
  place.so_far.set_time_ms(absl::ToUnixMillis(clock_()));
  OUTFEED_ASSIGN_OR_RETURN(auto snapshot, store_.TakeSnapshot());
  absl::MutexLock lock(mutex_);
  DropAbandoned();
  if (backups_.size() == kMaxBackups) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the limit of ", kMaxBackups, " backups at once is reached; try again in a minute"));
  }
  backups_[place.id] = {std::move(snapshot), clock_()};
  return place.Encode();
}

absl::StatusOr<std::shared_ptr<EmbeddedStore::Snapshot>> BackupSource::Find(uint64_t id) {
  absl::MutexLock lock(mutex_);
  const auto found = backups_.find(id);
  if (found == backups_.end()) {
    return absl::NotFoundError(
        "the backup has ended: the server restarted, or it stood still for a minute; start again");
  }
  found->second.last_used = clock_();
  return found->second.snapshot;
}

absl::Status BackupSource::Continue(std::string_view page_token, v1::ContinueBackupResponse& page) {
  OUTFEED_ASSIGN_OR_RETURN(Place place, Place::Decode(page_token));
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, Find(place.id));
  v1::BackupSummary& summary = place.so_far;
  std::string& data = *page.mutable_data();
  const absl::Status read =
      snapshot->Scan(std::exchange(place.next_key, {}),
                     [&](std::string_view partition, std::string_view key, std::string_view value) {
                       const std::string full_key = FullKey(partition, key);
                       PutSized(full_key, data);
                       PutSized(value, data);
                       if (NamesARun(partition, key, value))
                         summary.set_run_count(summary.run_count() + 1);
                       if (data.size() >= kPageBytes) place.next_key = full_key + '\0';
                       return place.next_key.empty();
                     });
  summary.set_bytes(summary.bytes() + data.size());
  summary.set_crc32c(
      static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t{summary.crc32c()}, data)));
  if (read.ok() && !place.next_key.empty()) {
    page.set_next_page_token(place.Encode());
    return absl::OkStatus();
  }
  {
    absl::MutexLock lock(mutex_);
    backups_.erase(place.id);
  }
  OUTFEED_RETURN_IF_ERROR(read);
  *page.mutable_summary() = summary;
  LogInfo(absl::StrCat("sent a backup of ", summary.bytes(), " bytes"));
  return absl::OkStatus();
}

}  // namespace outfeed
