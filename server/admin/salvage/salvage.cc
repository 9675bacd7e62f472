#include "server/admin/salvage/salvage.h"

#include <sys/resource.h>

#include <filesystem>
#include <memory>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "server/admin/salvage/file_rescue.h"
#include "server/admin/salvage/run_check.h"
#include "server/admin/tokens/valid_tokens.h"
#include "server/store/bytes.h"
#include "server/store/data_folder.h"
#include "server/store/layout.h"
#include "server/store/rocksdb/rocksdb_settings.h"
#include "server/store/rocksdb/rocksdb_store.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kLossesInAnError = 10;

absl::StatusOr<std::vector<std::string>> ListPartitions(EmbeddedStore& store) {
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, store.TakeSnapshot());
  std::vector<std::string> partitions;
  for (size_t asked = 0; asked == partitions.size(); ++asked) {
    const std::string start = partitions.empty() ? "" : partitions.back() + '\1';
    OUTFEED_RETURN_IF_ERROR(snapshot->Scan(start, [&](std::string_view partition, auto, auto) {
      partitions.emplace_back(partition);
      return false;
    }));
  }
  return partitions;
}

// Returns the lines that say what was lost.
absl::StatusOr<std::string> Rebuild(const DataFolder& damaged, const std::string& folder) {
  // Every table is open at once, and one that cannot be opened would count as lost.
  if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  OUTFEED_RETURN_IF_ERROR(DataFolder::Create(folder).status());
  OUTFEED_ASSIGN_OR_RETURN(const auto damage,
                           RescueFiles(damaged.store_path(), DataFolder(folder).store_path()));
  std::string report;
  std::vector<KeyRange> lost_keys;
  for (const FileDamage& file : damage) {
    absl::StrAppend(&report, "Damage: ", file.what, ".\n");
    lost_keys.insert(lost_keys.end(), file.keys.begin(), file.keys.end());
  }

  OUTFEED_ASSIGN_OR_RETURN(const auto store, OpenRocksDbStore(folder));
  OUTFEED_RETURN_IF_ERROR(CheckFormat(*store));
  OUTFEED_ASSIGN_OR_RETURN(const auto partitions, ListPartitions(*store));
  OUTFEED_ASSIGN_OR_RETURN(const RunFindings findings, RepairRuns(*store, partitions, lost_keys));
  for (const std::string& loss : findings.losses) absl::StrAppend(&report, loss, ".\n");
  if (Touches(lost_keys, FullKey(kCatalogPartition, Key(kAccessTag)))) {
    OUTFEED_ASSIGN_OR_RETURN(const auto revoked, RevokeAllBut(ReadValidTokens(damaged), *store));
    absl::StrAppend(&report, "Tokens may be lost: check them.", revoked, "\n");
  }
  return absl::StrCat(report, "Runs kept: ", findings.runs, ". `outfeed show` lists their gaps.\n");
}

// Returns the data folder that the store now lies in.
absl::StatusOr<std::string> SetAside(const DataFolder& folder) {
  const DataFolder aside(
      absl::StrCat(folder.path(), "/damaged-",
                   absl::FormatTime("%Y%m%d-%H%M%S", absl::Now(), absl::UTCTimeZone())));
  std::error_code error;
  std::filesystem::create_directory(aside.path(), error);
  if (!error) std::filesystem::rename(folder.store_path(), aside.store_path(), error);
  if (error) return absl::ErrnoToStatus(error.value(), "moving the store to " + aside.path());
  OUTFEED_RETURN_IF_ERROR(SyncPath(aside.path()));
  return aside.path();
}

}  // namespace

absl::StatusOr<std::string> VerifyStore(const std::string& data_folder) {
  OUTFEED_ASSIGN_OR_RETURN(const auto store, OpenRocksDbStore(data_folder, {.read_only = true}));
  OUTFEED_RETURN_IF_ERROR(store->VerifyFiles());
  OUTFEED_ASSIGN_OR_RETURN(const auto partitions, ListPartitions(*store));
  if (!partitions.empty()) {
    OUTFEED_ASSIGN_OR_RETURN(const auto version, store->Get(kCatalogPartition, Key(kFormatTag)));
    if (!version.has_value()) return DamagedFiles("it has no format version");
    OUTFEED_RETURN_IF_ERROR(CheckFormat(*store));
  }
  OUTFEED_ASSIGN_OR_RETURN(RunFindings findings, CheckRuns(*store, partitions));
  if (findings.losses.empty()) {
    return absl::StrFormat("No damage found. Runs: %d. Sealed points and tensor summaries: %d.",
                           findings.runs, findings.records);
  }
  if (findings.losses.size() > kLossesInAnError) {
    findings.losses.resize(kLossesInAnError);
    findings.losses.emplace_back("and more");
  }
  return DamagedFiles(absl::StrJoin(findings.losses, "; "));
}

absl::StatusOr<std::string> Salvage(const std::string& data_folder, const std::string& output) {
  if (const absl::Status verified = VerifyStore(data_folder).status();
      !absl::IsDataLoss(verified)) {
    OUTFEED_RETURN_IF_ERROR(verified);
    return "No damage found, so nothing was done.";
  }
  OUTFEED_ASSIGN_OR_RETURN(const auto source, DataFolder::Open(data_folder));
  std::unique_ptr<DataFolder> elsewhere;
  if (!output.empty()) {
    if (DataFolder(output).HasStore()) {
      return absl::AlreadyExistsError(
          absl::StrCat("the data folder ", output, " has a store; name a new one with --output"));
    }
    OUTFEED_ASSIGN_OR_RETURN(elsewhere, DataFolder::Create(output));
    std::error_code absent;
    std::filesystem::copy_file(source->secured_mark_path(), elsewhere->secured_mark_path(), absent);
  }
  const DataFolder& target = elsewhere != nullptr ? *elsewhere : *source;
  target.RemoveUnfinished();
  absl::Cleanup tidy = [&target] { target.RemoveUnfinished(); };
  OUTFEED_ASSIGN_OR_RETURN(std::string report, Rebuild(*source, target.unfinished_path()));
  OUTFEED_RETURN_IF_ERROR(VerifyStore(target.unfinished_path()).status());

  std::string damaged = data_folder;
  if (elsewhere == nullptr) {
    OUTFEED_ASSIGN_OR_RETURN(damaged, SetAside(*source));
  }
  // From here on, what is unfinished keeps a server from starting empty.
  std::move(tidy).Cancel();
  OUTFEED_RETURN_IF_ERROR(target.AdoptUnfinished());
  return absl::StrCat(report, "The salvaged store is in ", target.path(),
                      ". The damaged one is in ", damaged, ", unchanged.");
}

}  // namespace outfeed
