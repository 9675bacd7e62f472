#include "server/admin/salvage/file_rescue.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <sstream>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "rocksdb/db.h"
#include "server/admin/salvage/log_reader.h"
#include "server/admin/salvage/table_reader.h"
#include "server/store/bytes.h"
#include "server/store/embedded_store.h"
#include "server/store/layout.h"
#include "server/store/rocksdb/database.h"
#include "server/store/rocksdb/rocksdb_settings.h"
#include "server/store/rocksdb/sync_mark.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kWriteBytes = 4 << 20;

struct Files {
  // With the keys that each may hold.
  std::map<std::string, KeyRange> tables;
  // By number.
  std::map<uint64_t, std::string> logs;
  // The last change that RocksDB itself finds, or 0.
  uint64_t sequence = 0;
};

// Empty for a key that is not a run's.
std::string_view RunIdOf(std::string_view key) {
  if (!absl::ConsumePrefix(&key, RunPartition(""))) return {};
  return {key.begin(), std::ranges::find_if_not(key, absl::ascii_isxdigit)};
}

// What some damaged bytes of a log may have held. The damage may have hit a run's id itself, so at
// any sign of that, it is everything.
std::vector<KeyRange> KeysHintedAt(std::string_view bytes,
                                   const absl::flat_hash_set<std::string>& run_ids) {
  constexpr size_t kSectorBytes = 512;
  if (absl::StrContains(bytes, std::string(kSectorBytes, '\0'))) return {KeyRange::All()};
  const std::string prefix = RunPartition("");
  for (size_t at = bytes.find(prefix); at != bytes.npos; at = bytes.find(prefix, at + 1)) {
    if (!run_ids.contains(RunIdOf(bytes.substr(at)))) return {KeyRange::All()};
  }
  std::vector<KeyRange> ranges;
  for (const std::string& id : run_ids) {
    if (absl::StrContains(bytes, id)) ranges.push_back(KeyRange::WithPrefix(RunPartition(id)));
  }
  if (absl::StrContains(bytes, FullKey(kCatalogPartition, ""))) {
    ranges.push_back(KeyRange::WithPrefix(kCatalogPartition));
  }
  return ranges.empty() ? std::vector{KeyRange::All()} : ranges;
}

class Rescuer : public rocksdb::WriteBatch::Handler {
 public:
  Rescuer(std::string from, Database& target) : from_(std::move(from)), target_(target) {}

  absl::StatusOr<std::vector<FileDamage>> Run() && {
    OUTFEED_ASSIGN_OR_RETURN(const Files files, ListFiles());
    OUTFEED_RETURN_IF_ERROR(CopyTables(files.tables));
    for (const auto& [number, name] : files.logs) OUTFEED_RETURN_IF_ERROR(ReplayLog(name));
    for (const auto& [index, bytes] : damaged_bytes_) {
      damage_[index].keys = KeysHintedAt(bytes, run_ids_);
    }
    const uint64_t synced = SyncMark::Read(from_);
    sequence_ = std::max(sequence_, files.sequence);
    if (sequence_ < synced && !after_damage_) {
      damage_.push_back(
          {absl::StrFormat("the log ends before its last %d changes", synced - sequence_),
           {KeyRange::All()}});
    }
    OUTFEED_RETURN_IF_ERROR(target_.Write(batch_, /*sync=*/true));
    return std::move(damage_);
  }

  void Put(const rocksdb::Slice& key, const rocksdb::Slice& value) override {
    if (const std::string_view id = RunIdOf(key.ToStringView()); !id.empty()) run_ids_.emplace(id);
    if (!IsLeftOut(key, /*deletion=*/false)) added_.Update(FromRocksDb(batch_.Put(key, value)));
  }

  void Delete(const rocksdb::Slice& key) override {
    if (!IsLeftOut(key, /*deletion=*/true)) added_.Update(FromRocksDb(batch_.Delete(key)));
  }

 private:
  absl::StatusOr<Files> ListFiles() {
    Files files;
    std::error_code error;
    for (std::filesystem::directory_iterator file(from_, error), end; file != end;
         file.increment(error)) {
      const std::filesystem::path name = file->path().filename();
      uint64_t number = 0;
      if (!absl::SimpleAtoi(name.stem().native(), &number)) continue;
      // A file that this user may not read is not damaged, and must not be given up.
      if (!std::ifstream(file->path())) return absl::ErrnoToStatus(errno, file->path().native());
      if (name.extension() == ".sst") files.tables[name] = KeyRange::All();
      if (name.extension() == ".log") files.logs[number] = name;
    }
    if (error) return absl::ErrnoToStatus(error.value(), from_);
    KeepLiveFiles(files);
    return files;
  }

  // A crash leaves files that are half written or replaced, and only RocksDB's list tells them.
  void KeepLiveFiles(Files& files) {
    rocksdb::Options settings = RocksDbSettings({});
    settings.create_if_missing = false;
    settings.paranoid_checks = false;
    settings.info_log->SetInfoLogLevel(rocksdb::InfoLogLevel::FATAL_LEVEL);
    settings.wal_recovery_mode = rocksdb::WALRecoveryMode::kSkipAnyCorruptedRecords;
    std::unique_ptr<rocksdb::DB> db;
    if (const auto opened = rocksdb::DB::OpenForReadOnly(settings, from_, &db); !opened.ok()) {
      damage_.push_back({absl::StrCat("the list of files cannot be used (", opened.ToString(),
                                      "), so every file that is there was read"),
                         {KeyRange::All()}});
      return;
    }
    std::vector<rocksdb::LiveFileMetaData> live;
    db->GetLiveFilesMetaData(&live);
    Files listed{.logs = files.logs, .sequence = db->GetLatestSequenceNumber()};
    for (const rocksdb::LiveFileMetaData& table : live) {
      listed.tables[table.relative_filename] = {table.smallestkey, table.largestkey + '\0'};
    }
    uint64_t first_log = 0;
    db->GetIntProperty(rocksdb::DB::Properties::kMinLogNumberToKeep, &first_log);
    listed.logs.erase(listed.logs.begin(), listed.logs.lower_bound(first_log));
    // A list that has lost its end names tables that are gone, and not those that replaced them.
    if (!std::ranges::includes(files.tables, listed.tables, {}, &Table::first, &Table::first) ||
        listed.sequence < SyncMark::Read(from_)) {
      listed.tables.merge(files.tables);
    }
    files = std::move(listed);
  }

  absl::Status CopyTables(const std::map<std::string, KeyRange>& tables) {
    const auto later = [](const TableReader* a, const TableReader* b) {
      return std::tie(a->entry().key, b->entry().sequence) >
             std::tie(b->entry().key, a->entry().sequence);
    };
    std::priority_queue<TableReader*, std::vector<TableReader*>, decltype(later)> heap;
    std::map<std::string, std::unique_ptr<TableReader>> readers;
    for (const auto& [name, keys] : tables) {
      auto reader = TableReader::Open(absl::StrCat(from_, "/", name));
      if (!reader.ok()) {
        damage_.push_back(
            {absl::StrCat("nothing of ", name, " can be read (", reader.status().message(), ")"),
             {keys}});
        continue;
      }
      if (!(*reader)->done()) heap.push(reader->get());
      readers[name] = *std::move(reader);
    }
    for (std::string previous; !heap.empty();) {
      TableReader* reader = heap.top();
      heap.pop();
      const TableReader::Entry& entry = reader->entry();
      sequence_ = std::max(sequence_, entry.sequence);
      if (entry.key != previous && !entry.deleted) Put(entry.key, entry.value);
      previous = entry.key;
      OUTFEED_RETURN_IF_ERROR(WriteIfLarge());
      reader->Next();
      if (!reader->done()) heap.push(reader);
    }
    for (const auto& [name, reader] : readers) {
      const KeyRange& whole = tables.at(name);
      for (const KeyRange& keys : reader->skipped()) {
        damage_.push_back({absl::StrCat("a part of ", name, " fails its checksum"),
                           {{std::max(keys.begin, whole.begin), std::min(keys.end, whole.end)}}});
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReplayLog(const std::string& name) {
    std::ostringstream contents;
    contents << std::ifstream(absl::StrCat(from_, "/", name), std::ios::binary).rdbuf();
    LogReader reader(contents.view());
    while (true) {
      std::optional<LogReader::Item> item = reader.Next();
      if (!item.has_value()) return absl::OkStatus();
      // Whether a torn write mattered shows by what follows it, or by the mark.
      if (item->kind == LogReader::Item::Kind::kTornEnd) continue;
      if (item->kind == LogReader::Item::Kind::kDamage) {
        damaged_bytes_[damage_.size()] = item->bytes;
        damage_.push_back({absl::StrFormat("%d bytes of %s, from offset %d, fail their checksum",
                                           item->bytes.size(), name, item->offset)});
        after_damage_ = interrupted_ = true;
        continue;
      }
      ByteReader header(item->bytes);
      const auto first = header.Fixed<uint64_t>();
      if (replaying_ && first > sequence_ + 1 && !after_damage_) {
        damage_.push_back({absl::StrFormat("%d changes are missing before offset %d of %s",
                                           first - sequence_ - 1, item->offset, name),
                           {KeyRange::All()}});
        interrupted_ = true;
      }
      replaying_ = true;
      after_damage_ = false;
      sequence_ = first + header.Fixed<uint32_t>() - 1;
      OUTFEED_RETURN_IF_ERROR(
          FromRocksDb(rocksdb::WriteBatch(std::move(item->bytes)).Iterate(this)));
      OUTFEED_RETURN_IF_ERROR(WriteIfLarge());
    }
  }

  // Past a hole in the log, a seal may build on one that is lost. So no later seal is taken, and
  // the journal stays to be sealed again.
  bool IsLeftOut(const rocksdb::Slice& full_key, bool deletion) const {
    const auto [partition, key] = SplitKey::Of(full_key.ToStringView());
    if (!interrupted_ || key.empty() || std::ranges::count(partition, '/') != 2) return false;
    return (deletion && key[0] == kJournalTag) || key[0] == kChunkTag || key[0] == kIntentTag ||
           key[0] == kManifestTag || key[0] == kSegmentTag;
  }

  absl::Status WriteIfLarge() {
    if (batch_.GetDataSize() < kWriteBytes) return added_;
    OUTFEED_RETURN_IF_ERROR(target_.Write(batch_, /*sync=*/false));
    batch_.Clear();
    return added_;
  }

  using Table = std::pair<const std::string, KeyRange>;

  const std::string from_;
  Database& target_;
  rocksdb::WriteBatch batch_;
  absl::Status added_;
  std::vector<FileDamage> damage_;
  // Of the logs, by their place in `damage_`.
  std::map<size_t, std::string> damaged_bytes_;
  absl::flat_hash_set<std::string> run_ids_;
  // The last change that was read.
  uint64_t sequence_ = 0;
  bool replaying_ = false;
  // The logs have had a hole, and the last thing read in them was damage.
  bool interrupted_ = false;
  bool after_damage_ = false;
};

}  // namespace

absl::StatusOr<std::vector<FileDamage>> RescueFiles(const std::string& from,
                                                    const std::string& to) {
  Database target(to, {});
  OUTFEED_RETURN_IF_ERROR(target.Open());
  return Rescuer(from, target).Run();
}

}  // namespace outfeed
