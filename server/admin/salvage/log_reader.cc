#include "server/admin/salvage/log_reader.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "absl/crc/crc32c.h"
#include "server/store/bytes.h"

// A log is blocks of 32 KiB, which no record crosses. A record is a masked CRC-32C of its type and
// payload, two bytes of length, the type and the payload. A write is one record, or several.

namespace outfeed {
namespace {

constexpr size_t kBlockBytes = 32 << 10;
constexpr size_t kHeaderBytes = 7;
constexpr uint32_t kCrcMask = 0xa282ead8;

enum Type : uint8_t { kWhole = 1, kFirst, kMiddle, kLast };

struct Record {
  enum class State { kGood, kBad, kCutShort };

  State state = State::kBad;
  uint8_t type = 0;
  std::string_view payload;
  // Where the next begins.
  size_t end = 0;
};

Record RecordAt(std::string_view log, size_t offset) {
  ByteReader in(log.substr(std::min(offset, log.size())));
  const auto masked_crc = in.Fixed<uint32_t>();
  const auto length = in.Fixed<uint16_t>();
  Record record{.type = in.Fixed<uint8_t>(), .end = offset + kHeaderBytes + length};
  const size_t block_end = offset / kBlockBytes * kBlockBytes + kBlockBytes;
  if (in.ok() && (record.type < kWhole || record.type > kLast || record.end > block_end)) return {};
  record.payload = in.Bytes(length);
  if (!in.ok()) return {Record::State::kCutShort};
  const auto crc = absl::ComputeCrc32c(log.substr(offset + kHeaderBytes - 1, length + 1));
  if (std::rotr(static_cast<uint32_t>(crc), 15) + kCrcMask != masked_crc) return {};
  record.state = Record::State::kGood;
  if (block_end - record.end < kHeaderBytes) record.end = block_end;
  return record;
}

bool BeginsAWrite(const Record& record) {
  return record.state == Record::State::kGood && record.type <= kFirst;
}

}  // namespace

std::optional<LogReader::Item> LogReader::Next() {
  if (offset_ >= log_.size()) return std::nullopt;
  Item item{.offset = offset_};
  Record record = RecordAt(log_, offset_);
  for (bool in_turn = BeginsAWrite(record); in_turn;) {
    item.bytes += record.payload;
    offset_ = record.end;
    if (record.type == kWhole || record.type == kLast) return item;
    record = RecordAt(log_, offset_);
    in_turn = record.state == Record::State::kGood && record.type >= kMiddle;
  }
  offset_ = std::max(offset_, item.offset + 1);
  while (offset_ < log_.size() && !BeginsAWrite(RecordAt(log_, offset_))) ++offset_;
  const bool torn = offset_ >= log_.size() && record.state == Record::State::kCutShort;
  item.kind = torn ? Item::Kind::kTornEnd : Item::Kind::kDamage;
  item.bytes = log_.substr(item.offset, offset_ - item.offset);
  return item;
}

}  // namespace outfeed
