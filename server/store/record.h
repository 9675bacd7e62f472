// Protobuf messages as the values of a Store.

#ifndef OUTFEED_SERVER_STORE_RECORD_H_
#define OUTFEED_SERVER_STORE_RECORD_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "server/store/bytes.h"
#include "server/store/store.h"
#include "status/macros.h"

namespace outfeed {

template <typename Record>
absl::StatusOr<Record> ParseRecord(std::string_view bytes) {
  Record record;
  if (!record.ParseFromString(bytes)) return Damaged(absl::StrCat("a ", record.GetTypeName()));
  return record;
}

// A record as it was read, which is what a compare-and-set needs.
template <typename Record>
struct Stored {
  // Empty if the key is absent.
  Record record;
  std::optional<std::string> bytes;
};

template <typename Record>
absl::StatusOr<Stored<Record>> GetRecord(Store& store, std::string_view partition,
                                         std::string_view key) {
  Stored<Record> stored;
  OUTFEED_ASSIGN_OR_RETURN(stored.bytes, store.Get(partition, key));
  if (stored.bytes.has_value()) {
    OUTFEED_ASSIGN_OR_RETURN(stored.record, ParseRecord<Record>(*stored.bytes));
  }
  return stored;
}

// Applies `change`, an absl::Status(Record&), to the record or to an empty one, again if another
// writer came between. Nothing is written if it fails or changes nothing.
template <typename Record, typename Change>
absl::Status UpdateRecord(Store& store, std::string_view partition, std::string_view key,
                          Change change) {
  while (true) {
    OUTFEED_ASSIGN_OR_RETURN(Stored<Record> stored, GetRecord<Record>(store, partition, key));
    OUTFEED_RETURN_IF_ERROR(change(stored.record));
    const std::string bytes = stored.record.SerializeAsString();
    if (bytes == stored.bytes.value_or("")) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(const bool set,
                             store.CompareAndSet(partition, key, stored.bytes, bytes));
    if (set) return absl::OkStatus();
  }
}

// Calls `visit`, a void(std::string_view key, Record), for each record of a range.
template <typename Record, typename Visit>
absl::Status ScanRecords(Store& store, std::string_view partition, const KeyRange& range,
                         Visit visit) {
  absl::Status parsed;
  OUTFEED_RETURN_IF_ERROR(
      store.Scan(partition, {&range, 1}, [&](std::string_view key, std::string_view value) {
        absl::StatusOr<Record> record = ParseRecord<Record>(value);
        parsed = record.status();
        if (record.ok()) visit(key, *std::move(record));
        return parsed.ok();
      }));
  return parsed;
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_RECORD_H_
