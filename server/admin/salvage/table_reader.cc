#include "server/admin/salvage/table_reader.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "rocksdb/sst_file_reader.h"
#include "rocksdb/utilities/types_util.h"

namespace outfeed {
namespace {

// Keys that agree this far are skipped together.
constexpr size_t kPrecisionBytes = 64;

// `key` as a big-endian number, plus two to the power `bit`. Nothing if that overflows.
std::optional<std::string> Plus(std::string key, size_t bit) {
  unsigned carry = 1U << (bit % 8);
  for (size_t i = key.size() - bit / 8; carry != 0; carry >>= 8) {
    if (i-- == 0) return std::nullopt;
    carry += static_cast<uint8_t>(key[i]);
    key[i] = static_cast<char>(carry);
  }
  return key;
}

}  // namespace

TableReader::TableReader() = default;
TableReader::~TableReader() = default;

absl::StatusOr<std::unique_ptr<TableReader>> TableReader::Open(const std::string& path) {
  auto reader = std::make_unique<TableReader>();
  reader->file_ = std::make_unique<rocksdb::SstFileReader>(rocksdb::Options());
  const rocksdb::Status opened = reader->file_->Open(path);
  if (!opened.ok()) return absl::DataLossError(opened.ToString());
  reader->Seek("");
  reader->Settle();
  return reader;
}

void TableReader::Next() {
  last_key_ = entry_.key;
  it_->Next();
  Settle();
}

void TableReader::Settle() {
  const bool damaged = !it_->status().ok();
  if (damaged) SeekPastDamage();
  rocksdb::ParsedEntryInfo parsed{};
  done_ = !it_->Valid() ||
          !rocksdb::ParseEntry(it_->key(), rocksdb::BytewiseComparator(), &parsed).ok();
  if (!done_) {
    entry_ = {parsed.user_key.ToStringView(), it_->value().ToStringView(), parsed.sequence,
              parsed.type != rocksdb::kEntryPut};
  }
  if (damaged)
    skipped_.push_back({last_key_, done_ ? KeyRange::All().end : std::string(entry_.key)});
}

// Only a key can lead to the next block, so this takes ever longer strides until one lands beyond
// the damage, and then bisects the last.
void TableReader::SeekPastDamage() {
  std::string start = last_key_;
  start.resize(std::max(start.size(), kPrecisionBytes));
  std::string failing = start;
  size_t bit = 0;
  for (;; ++bit) {
    std::optional<std::string> probe = Plus(start, bit);
    if (!probe.has_value() || Seek(*probe)) break;
    failing = *std::move(probe);
  }
  while (bit-- > 0) {
    std::optional<std::string> probe = Plus(failing, bit);
    if (probe.has_value() && !Seek(*probe)) failing = *std::move(probe);
  }
  Seek(Plus(failing, 0).value_or(failing));
}

bool TableReader::Seek(const std::string& key) {
  std::string internal_key;
  rocksdb::GetInternalKeyForSeek(key, rocksdb::BytewiseComparator(), &internal_key)
      .PermitUncheckedError();
  it_ = file_->NewTableIterator();
  it_->Seek(internal_key);
  return it_->status().ok();
}

}  // namespace outfeed
