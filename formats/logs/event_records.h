// The framing of event files: a length, its checksum, the data, and its checksum.

#ifndef OUTFEED_FORMATS_LOGS_EVENT_RECORDS_H_
#define OUTFEED_FORMATS_LOGS_EVENT_RECORDS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/input_file.h"

namespace outfeed::logs {

inline constexpr size_t kEventHeaderBytes = 12;
// Larger ones are graphs or videos.
inline constexpr uint64_t kMaxEventBytes = 64 << 20;

struct EventRecord {
  enum class Kind {
    kWhole,
    kTooLarge,
    // Its data is damaged, but the next record can be found.
    kDamaged,
    // Nothing after these three can be read.
    kDamagedLength,
    kCutOff,
    kEndOfFile,
  };

  Kind kind = Kind::kEndOfFile;
  // It lasts until the file is next read.
  std::string_view data;
  // What it takes in the file, for the first three kinds.
  int64_t bytes = 0;
};

// Whether `bytes` begin with the length of a record and its checksum.
bool IsEventHeader(std::string_view bytes);

absl::StatusOr<EventRecord> ReadEventRecord(InputFile& file);

void AppendEventRecord(std::string_view data, std::string& file);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_EVENT_RECORDS_H_
