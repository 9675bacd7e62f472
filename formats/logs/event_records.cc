#include "formats/logs/event_records.h"

#include <bit>

#include "absl/crc/crc32c.h"
#include "status/macros.h"

namespace outfeed::logs {
namespace {

static_assert(std::endian::native == std::endian::little);

using Kind = EventRecord::Kind;

constexpr size_t kChecksumBytes = sizeof(uint32_t);

uint32_t Checksum(std::string_view bytes) {
  return std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + 0xa282ead8;
}

template <typename Word>
Word Load(std::string_view bytes) {
  Word word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof(word));
  return word;
}

template <typename Word>
std::string_view BytesOf(const Word& word) {
  return {reinterpret_cast<const char*>(&word), sizeof(word)};
}

// After a power cut, a file may have grown without its new bytes having been written.
absl::StatusOr<bool> OnlyZerosRemain(InputFile& file) {
  while (true) {
    OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, file.Read(1 << 16));
    if (bytes.empty()) return true;
    if (bytes.find_first_not_of('\0') != std::string_view::npos) return false;
  }
}

}  // namespace

bool IsEventHeader(std::string_view bytes) {
  return bytes.size() >= kEventHeaderBytes && Checksum(bytes.substr(0, sizeof(uint64_t))) ==
                                                  Load<uint32_t>(bytes.substr(sizeof(uint64_t)));
}

absl::StatusOr<EventRecord> ReadEventRecord(InputFile& file) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view header, file.Peek(kEventHeaderBytes));
  if (header.size() < kEventHeaderBytes) {
    return EventRecord{header.empty() ? Kind::kEndOfFile : Kind::kCutOff};
  }
  if (!IsEventHeader(header) || Load<uint64_t>(header) > uint64_t{1} << 40) {
    OUTFEED_ASSIGN_OR_RETURN(const bool unwritten, OnlyZerosRemain(file));
    return EventRecord{unwritten ? Kind::kCutOff : Kind::kDamagedLength};
  }
  const auto length = Load<uint64_t>(header);
  const int64_t size = kEventHeaderBytes + length + kChecksumBytes;
  if (length > kMaxEventBytes) {
    OUTFEED_RETURN_IF_ERROR(file.Skip(size - 1));
    OUTFEED_ASSIGN_OR_RETURN(const std::string_view last, file.Read(1));
    return EventRecord{last.empty() ? Kind::kCutOff : Kind::kTooLarge, {}, size};
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, file.Read(size));
  if (std::ssize(bytes) < size) return EventRecord{Kind::kCutOff};
  const std::string_view data = bytes.substr(kEventHeaderBytes, length);
  const bool whole = Checksum(data) == Load<uint32_t>(bytes.substr(kEventHeaderBytes + length));
  return EventRecord{whole ? Kind::kWhole : Kind::kDamaged, data, size};
}

void AppendEventRecord(std::string_view data, std::string& file) {
  const uint64_t length = data.size();
  for (const std::string_view part : {BytesOf(length), data}) {
    const uint32_t checksum = Checksum(part);
    file.append(part).append(BytesOf(checksum));
  }
}

}  // namespace outfeed::logs
