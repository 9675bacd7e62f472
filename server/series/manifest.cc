#include "server/series/manifest.h"

#include <utility>

#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {

absl::StatusOr<Manifest> Manifest::Read(Store& store, std::string_view partition) {
  Manifest manifest;
  OUTFEED_ASSIGN_OR_RETURN(manifest.stored, store.Get(partition, Key(kManifestTag)));
  if (!manifest.stored.has_value()) return manifest;

  ByteReader in(*manifest.stored);
  manifest.commit = CommitId::Decode(in);
  const uint64_t slots = in.Varint();
  if (slots > kSlotsPerShard) return Damaged("a manifest");
  for (size_t slot = 0; slot < slots; ++slot) {
    manifest.sealed[slot] = in.Varint();
    manifest.sealed_before[slot] = manifest.sealed[slot] - in.Varint();
  }
  for (uint64_t left = in.Varint(); left > 0 && in.ok(); --left) {
    manifest.segments.push_back(
        {{CommitId::Decode(in), static_cast<uint32_t>(in.Varint())}, in.Varint()});
  }
  while (!in.done()) {
    manifest.retired.push_back({CommitId::Decode(in), absl::FromUnixMillis(in.Signed())});
  }
  if (!in.ok()) return Damaged("a manifest");
  return manifest;
}

std::string Manifest::Encode() const {
  std::string out;
  commit.Encode(out);
  size_t slots = kSlotsPerShard;
  while (slots > 0 && sealed[slots - 1] == 0) --slots;
  PutVarint(slots, out);
  for (size_t slot = 0; slot < slots; ++slot) {
    PutVarint(sealed[slot], out);
    PutVarint(sealed[slot] - sealed_before[slot], out);
  }
  PutVarint(segments.size(), out);
  for (const Segment& segment : segments) {
    segment.index.commit.Encode(out);
    PutVarint(segment.index.index, out);
    PutVarint(segment.bytes, out);
  }
  for (const Retired& segment : retired) {
    segment.commit.Encode(out);
    PutSigned(absl::ToUnixMillis(segment.since), out);
  }
  return out;
}

absl::StatusOr<Manifest> ReadWithJournal(
    Store& store, std::string_view partition,
    absl::FunctionRef<absl::Status(const Manifest&)> read_journal) {
  OUTFEED_ASSIGN_OR_RETURN(Manifest manifest, Manifest::Read(store, partition));
  while (true) {
    OUTFEED_RETURN_IF_ERROR(read_journal(manifest));
    OUTFEED_ASSIGN_OR_RETURN(Manifest after, Manifest::Read(store, partition));
    if (after.commit == manifest.commit) return manifest;
    manifest = std::move(after);
  }
}

absl::StatusOr<Watermarks> ReadDurable(Store& store, std::string_view partition,
                                       std::optional<uint8_t> only) {
  Watermarks durable;
  const auto read_journal = [&](const Manifest& manifest) {
    durable = manifest.sealed;
    if (only.has_value()) {
      durable.fill(kMaxBatchNumber);
      durable[*only] = manifest.sealed[*only];
    }
    return ReadJournal(store, partition, durable, [](auto...) { return absl::OkStatus(); })
        .status();
  };
  OUTFEED_RETURN_IF_ERROR(ReadWithJournal(store, partition, read_journal).status());
  return durable;
}

}  // namespace outfeed
