#include "server/store/rocksdb/rocksdb_settings.h"

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "rocksdb/cache.h"
#include "rocksdb/filter_policy.h"
#include "rocksdb/options.h"
#include "rocksdb/table.h"
#include "server/base/log.h"
#include "server/base/metrics.h"

namespace outfeed {
namespace {

const metrics::Counter kDamage("outfeed_store_damage_total",
                               "Reads and writes that met damage in the store's files.");

// Sends RocksDB's errors to the server's log, in place of a growing file in the data folder.
class ErrorLogger : public rocksdb::Logger {
 public:
  ErrorLogger() : Logger(rocksdb::InfoLogLevel::ERROR_LEVEL) {}

  using Logger::Logv;
  void LogHeader(const char*, va_list) override {}
  void Logv(const char* format, va_list arguments) override {
    std::array<char, 1024> text;
    std::vsnprintf(text.data(), text.size(), format, arguments);
    LogError(absl::StrCat("RocksDB: ", text.data()));
  }
};

}  // namespace

rocksdb::Options RocksDbSettings(const RocksDbOptions& options) {
  rocksdb::Options settings;
  if (options.env != nullptr) settings.env = options.env;
  settings.create_if_missing = true;
  settings.info_log = std::make_shared<ErrorLogger>();
  settings.stats_dump_period_sec = 0;
  // The default mode would drop, without a word, all that follows a damaged record of the log.
  settings.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  settings.track_and_verify_wals_in_manifest = true;
  // Preallocation would make a small store take tens of megabytes.
  settings.allow_fallocate = false;
  settings.max_open_files = 256;
  settings.write_buffer_size = options.write_buffer_bytes;
  settings.max_write_buffer_number = 3;
  settings.target_file_size_base = options.write_buffer_bytes * 4 / 3;
  settings.max_bytes_for_level_base = options.write_buffer_bytes * 10;
  // So that one compaction fits in the disk's reserve.
  settings.max_compaction_bytes = options.write_buffer_bytes * 16;
  if (options.write_buffer_bytes < RocksDbOptions().write_buffer_bytes) {
    // All of level 0 is compacted at once, and on a small disk it would pile up past that.
    settings.level0_slowdown_writes_trigger = 8;
  }
  // What stays is compressed already, and the journal does not stay.
  settings.compression = rocksdb::kNoCompression;
  settings.bytes_per_sync = 1 << 20;
  // Spinning while another write syncs would take CPU from ingest.
  settings.enable_write_thread_adaptive_yield = false;

  rocksdb::BlockBasedTableOptions table;
  // A newer RocksDB's default would change the files without a new version of our format.
  table.format_version = 7;
  table.block_cache = rocksdb::NewLRUCache(32 << 20, /*num_shard_bits=*/2);
  table.cache_index_and_filter_blocks = true;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  settings.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return settings;
}

absl::Status FromRocksDb(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const std::string text = status.ToString();
  if (status.IsCorruption() || status.IsPathNotFound()) return DamagedFiles(text);
  if (status.IsNoSpace() || absl::StrContains(text, std::generic_category().message(EDQUOT))) {
    return absl::ResourceExhaustedError(absl::StrCat("the server's disk is full (", text,
                                                     "); free some space there, or delete a run"));
  }
  return absl::UnavailableError(absl::StrCat("the store failed: ", text));
}

absl::Status DamagedFiles(std::string_view how) {
  kDamage.Add();
  return absl::DataLossError(absl::StrCat(
      "the store is damaged (", how,
      "); with the server stopped, restore a backup, or keep what can still be read with "
      "`outfeed-server salvage`"));
}

}  // namespace outfeed
