#include "server/admin/restore.h"

#include <set>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "formats/backup/backup_folder.h"
#include "server/admin/tokens/valid_tokens.h"
#include "server/store/bytes.h"
#include "server/store/data_folder.h"
#include "server/store/layout.h"
#include "server/store/rocksdb/rocksdb_store.h"
#include "status/macros.h"

namespace outfeed {
namespace {

std::string Describe(const v1::BackupSummary& summary) {
  return absl::StrFormat(
      "%d run%s as of %s", summary.run_count(), summary.run_count() == 1 ? "" : "s",
      absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", absl::FromUnixMillis(summary.time_ms()),
                       absl::UTCTimeZone()));
}

// Inserts the whole entries at the start of `bytes`, and leaves the rest there.
absl::Status InsertWholeEntries(std::string& bytes, Store& store) {
  std::vector<Store::Entry> entries;
  std::string_view rest = bytes;
  while (true) {
    ByteReader in(rest);
    const auto [partition, key] = SplitKey::Of(in.Sized());
    const std::string_view value = in.Sized();
    if (!in.ok()) break;
    entries.push_back({std::string(partition), std::string(key), std::string(value)});
    rest = in.rest();
  }
  bytes.erase(0, bytes.size() - rest.size());
  return store.Insert(entries);
}

absl::Status Fill(const std::string& folder, const std::string& backup,
                  const v1::BackupSummary& summary) {
  OUTFEED_ASSIGN_OR_RETURN(const auto store, OpenRocksDbStore(folder));
  std::string pending;
  OUTFEED_RETURN_IF_ERROR(ReadBackupEntries(backup, summary, [&](std::string_view piece) {
    return InsertWholeEntries(pending.append(piece), *store);
  }));
  return CheckFormat(*store);
}

absl::Status Compare(const std::string& folder, const v1::BackupSummary& summary) {
  OUTFEED_ASSIGN_OR_RETURN(const auto store, OpenRocksDbStore(folder, {.read_only = true}));
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, store->TakeSnapshot());
  absl::crc32c_t crc{0};
  OUTFEED_RETURN_IF_ERROR(snapshot->Scan("", [&](auto partition, auto key, auto value) {
    std::string entry;
    PutSized(FullKey(partition, key), entry);
    PutSized(value, entry);
    crc = absl::ExtendCrc32c(crc, entry);
    return true;
  }));
  if (static_cast<uint32_t>(crc) == summary.crc32c()) return absl::OkStatus();
  return absl::DataLossError("the restored store differs from the backup, and was removed");
}

}  // namespace

absl::StatusOr<std::string> Restore(const std::string& backup, const std::string& data_folder,
                                    bool keep_tokens) {
  OUTFEED_ASSIGN_OR_RETURN(const v1::BackupSummary summary, ReadBackupSummary(backup));
  if (DataFolder(data_folder).HasStore()) {
    return absl::AlreadyExistsError(absl::StrCat(
        "the data folder ", data_folder,
        " has a store, and a restore never replaces one; move it away, or see --data"));
  }
  OUTFEED_RETURN_IF_ERROR(VerifyBackupEntries(backup, summary));
  OUTFEED_ASSIGN_OR_RETURN(const auto folder, DataFolder::Create(data_folder));
  folder->RemoveUnfinished();
  const absl::Cleanup tidy = [&folder] { folder->RemoveUnfinished(); };
  OUTFEED_RETURN_IF_ERROR(Fill(folder->unfinished_path(), backup, summary));
  OUTFEED_RETURN_IF_ERROR(Compare(folder->unfinished_path(), summary));
  std::string revoked;
  if (const std::set<std::string> valid = ReadValidTokens(*folder);
      !keep_tokens || !valid.empty()) {
    OUTFEED_ASSIGN_OR_RETURN(const auto store, OpenRocksDbStore(folder->unfinished_path()));
    OUTFEED_ASSIGN_OR_RETURN(revoked, RevokeAllBut(valid, *store));
    if (!revoked.empty() && valid.empty()) {
      revoked +=
          " The server will write a new admin token. If none was revoked, remove the store and "
          "restore it again with --keep-tokens.";
    }
  }
  OUTFEED_RETURN_IF_ERROR(folder->AdoptUnfinished());
  return absl::StrCat("Restored ", Describe(summary), " into ", data_folder, revoked);
}

absl::StatusOr<std::string> VerifyBackup(const std::string& backup) {
  OUTFEED_ASSIGN_OR_RETURN(const v1::BackupSummary summary, ReadBackupSummary(backup));
  OUTFEED_RETURN_IF_ERROR(VerifyBackupEntries(backup, summary));
  return absl::StrCat("The backup is whole: ", Describe(summary));
}

}  // namespace outfeed
