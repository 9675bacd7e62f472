// The input is each file of a spool in turn. docs/spool.md has the layout of a record.

#include <cstring>
#include <fstream>
#include <iterator>
#include <variant>

#include "absl/strings/match.h"
#include "client/cpp/spool/reader.h"
#include "client/cpp/spool/writer.h"
#include "tests/fuzz/target.h"
#include "zlib.h"

namespace outfeed::fuzz {
namespace {

constexpr std::string_view kMarker = "\xf5OFR";
constexpr size_t kLengthAt = 16;
constexpr size_t kPayloadCrcAt = 20;
constexpr size_t kHeaderCrcAt = 24;

// Puts right each checksum but those that are 0, which stand for damage.
std::string Repaired(std::string file) {
  const auto repair = [&file](size_t at, std::string_view covered) {
    if (file.compare(at, 4, "\0\0\0\0", 4) == 0) return;
    const uint32_t crc = crc32_z(0, reinterpret_cast<const Bytef*>(covered.data()), covered.size());
    std::memcpy(&file[at], &crc, sizeof crc);
  };
  const std::string_view bytes = file;
  for (size_t at = bytes.find(kMarker); at < bytes.size(); at = bytes.find(kMarker, at + 1)) {
    if (at + kRecordHeaderBytes > bytes.size()) break;
    uint32_t length = 0;
    std::memcpy(&length, &bytes[at + kLengthAt], sizeof length);
    repair(at + kPayloadCrcAt, bytes.substr(at + kRecordHeaderBytes, length));
    repair(at + kHeaderCrcAt, bytes.substr(at, kHeaderCrcAt));
  }
  return file;
}

// Goes as a delivery does. Returns whether it gave a batch.
bool Deliver(const SpoolFolder& folder, std::string_view file, uint64_t number) {
  SpoolReader reader(folder);
  bool gave_batch = false;
  // Two segments hold each record, and a gap may come before each.
  for (size_t turn = 0; number != 0; ++turn) {
    Require(turn <= 4 * (file.size() / kMarker.size() + 2), "the delivery does not end");
    const absl::StatusOr<Outgoing> next = reader.Read(number, /*writer_is_dead=*/true);
    Require(next.ok(), next.status().message());
    if (const auto* bytes = std::get_if<BatchBytes>(&*next)) {
      Require(absl::StrContains(file, **bytes));
      gave_batch = true;
      ++number;
    } else if (const auto* skip = std::get_if<v1::Skip>(&*next)) {
      Require(skip->first_number() == number && skip->last_number() >= number);
      number = skip->last_number() + 1;
    } else {
      Require(std::holds_alternative<v1::End>(*next));
      break;
    }
  }
  return gave_batch;
}

}  // namespace

std::vector<std::string> Seeds() {
  SpoolHeader header = {.server = "127.0.0.1:1"};
  header.writer.set_id(std::string(32, 'a'));
  header.writer.set_run("fuzz/spool");
  const SpoolFolder folder = SpoolFolder::Of(ScratchFolder() / "seed", header.writer);
  SpoolWriter writer(folder, header, /*sends=*/true, /*segment_bytes=*/1 << 20);
  for (const uint64_t number : {1, 2, 3}) {
    Require(writer.Append(RecordType::kBatch, number, "batch").ok());
  }
  Require(writer.Append(RecordType::kEnd, 4, "\x08\x01").ok());
  Require(folder.WriteProgress({}).ok());
  std::vector<std::string> seeds;
  for (const auto& path :
       {folder.path() / "header", folder.path() / "progress", folder.SegmentPath(1)}) {
    std::ifstream file(path, std::ios::binary);
    seeds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  return {seeds[0], seeds[1] + seeds[2], seeds[2]};
}

bool Try(std::string_view input) {
  const SpoolFolder folder(ScratchFolder());
  const std::string file = Repaired(std::string(input));
  Save("header", file);
  Save("progress", file);
  for (const uint64_t first : {1, 5}) Save(folder.SegmentPath(first).filename().string(), file);
  Deliver(folder, file, folder.ReadProgress().durable_number() + 3);
  const bool is_header = folder.ReadHeader().ok();
  return Deliver(folder, file, 1) || is_header;
}

}  // namespace outfeed::fuzz
