// What sealing stores. The first byte chooses the decoder. Whatever one accepts must be encoded and
// decoded again without a change.

#include <array>

#include "server/series/grid.h"
#include "server/series/kinds/scalar_kind.h"
#include "server/series/kinds/tensor_kind.h"
#include "server/series/manifest.h"
#include "server/series/piece.h"
#include "server/series/segment.h"
#include "server/testing/memory_store.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {
namespace {

constexpr char kPartition[] = "shard";
constexpr CommitId kCommit = {1, 1};

bool WasRead(const absl::Status& status) {
  Require(status.ok() || absl::IsDataLoss(status), status.ToString());
  return Accepted(status);
}

template <typename Kind>
bool TryChunk(std::string_view bytes) {
  const auto records = Kind::DecodeChunk(bytes, Detail::kAll);
  const auto brief = Kind::DecodeChunk(bytes, Detail::kWithoutHistograms);
  if (!WasRead(records.status())) return false;
  Require(brief.ok() && brief->size() == records->size());
  const std::string encoded = Kind::EncodeChunk(*records);
  const auto again = Kind::DecodeChunk(encoded, Detail::kAll);
  Require(again.ok() && again->size() == records->size() && Kind::EncodeChunk(*again) == encoded);
  typename Kind::TotalStats total;
  for (size_t i = 0; i < records->size(); ++i) {
    Require(static_cast<const Stamp&>((*records)[i]) == (*again)[i]);
    total.Add((*records)[i]);
  }
  return true;
}

template <typename Kind>
bool TryPieces(std::string_view bytes) {
  std::vector<Piece> pieces;
  if (!WasRead(DecodePieces(bytes, pieces))) return false;
  std::vector<Piece> again;
  const std::string encoded = EncodePieces(pieces);
  Require(DecodePieces(encoded, again).ok() && EncodePieces(again) == encoded);
  bool whole = true;
  typename Kind::TotalStats sum;
  for (const Piece& piece : pieces) {
    const auto total = piece.Total<Kind>();
    if (total.ok()) sum.Add(*total);
    whole &= WasRead(total.status());
    whole &= WasRead(Grid<typename Kind::CellStats>::Decode(piece.grid).status());
  }
  return whole;
}

bool TryManifest(std::string_view bytes) {
  MemoryStore store;
  Require(store.CompareAndSet(kPartition, Key(kManifestTag), std::nullopt, bytes).ok());
  const auto manifest = Manifest::Read(store, kPartition);
  if (!WasRead(manifest.status())) return false;
  const std::string encoded = manifest->Encode();
  Require(store.CompareAndSet(kPartition, Key(kManifestTag), manifest->stored, encoded).ok());
  const auto again = Manifest::Read(store, kPartition);
  Require(again.ok() && again->Encode() == encoded);
  return true;
}

// The input is the segment's blobs, each after its size. The last is the index.
bool TrySegment(std::string_view bytes) {
  MemoryStore store;
  BlobWriter writer(store, kPartition, kCommit);
  Segment segment;
  for (ByteReader in(bytes); !in.done();) segment.index = *writer.Add(kSegmentTag, in.Sized());
  Require(writer.Flush().ok());
  BlobCache blobs(store, 1 << 20);
  auto cursor = SegmentCursor::OpenBefore(blobs, kPartition, segment, {});
  bool whole = cursor.ok();
  // As salvage does, it goes on past what cannot be read.
  while (cursor.ok() && !cursor->done()) {
    whole &= cursor->Next().ok() &&
             (cursor->done() || ReadSpine(blobs, kPartition, cursor->spine()).ok());
  }
  return whole;
}

constexpr std::array kDecoders = {TryChunk<ScalarKind>,  TryChunk<TensorKind>,
                                  TryPieces<ScalarKind>, TryPieces<TensorKind>,
                                  TryManifest,           TrySegment};

template <typename Kind>
std::string PiecesOf(const std::vector<typename Kind::Record>& records) {
  Piece piece = {.loose = Kind::EncodeChunk(records)};
  typename Kind::TotalStats total;
  Grid<typename Kind::CellStats> grid({0, records.back().step}, 4, 0);
  for (const auto& record : records) {
    piece.extent.Add(record);
    total.Add(record);
    grid.At(record.step)->AddRecord(record);
  }
  total.Encode(piece.total);
  piece.grid = grid.Encode();
  std::vector<Piece> pieces(2, piece);
  pieces[0].form = Piece::Form::kChunk;
  return EncodePieces(pieces);
}

std::string SegmentBlobs() {
  MemoryStore store;
  BlobWriter blobs(store, kPartition, kCommit);
  SegmentWriter writer(blobs, /*page_bytes=*/32);
  for (const char* name : {"a", "b", "c"}) {
    Require(writer.Add({.key = {'s', name}, .extent = {kOrigin, 1}}, "spine").ok());
  }
  const uint32_t last = std::move(writer).Finish()->index.index;
  Require(blobs.Flush().ok());
  BlobCache cache(store, 0);
  std::string all;
  for (uint32_t index = 0; index <= last; ++index) {
    PutSized(*cache.GetUncached(kPartition, kSegmentTag, {kCommit, index}), all);
  }
  return all;
}

}  // namespace

std::vector<std::string> Seeds() {
  const TensorSummary summary = {
      .count = 2, .mean = 1, .std = 3, .min = -2, .max = 4, .histogram = {{{32, 1}}, {{64, 1}}}};
  std::vector<std::string> seeds;
  // The longer ones are compressed.
  for (const int size : {3, 100}) {
    std::vector<Point> points;
    std::vector<TensorEntry> tensors;
    for (int64_t i = 0; i < size; ++i) {
      const Stamp stamp = {.step = i, .time_ms = i * i, .batch = 1};
      points.push_back({stamp, size == 3 ? 0.1 / i : 0.5 * i});
      tensors.push_back({stamp, {2, 1, {2}}, 0, 0, 0, false, summary});
    }
    const Manifest manifest = {kCommit, {9}, {4}, {{{kCommit, 2}, 50}}, {{kCommit, {}}}};
    char decoder = 0;
    for (const std::string& bytes :
         {ScalarKind::EncodeChunk(points), TensorKind::EncodeChunk(tensors),
          PiecesOf<ScalarKind>(points), PiecesOf<TensorKind>(tensors), manifest.Encode(),
          SegmentBlobs()}) {
      seeds.push_back(decoder++ + bytes);
    }
  }
  return seeds;
}

bool Try(std::string_view input) {
  if (input.empty()) return false;
  return kDecoders[static_cast<uint8_t>(input[0]) % kDecoders.size()](input.substr(1));
}

}  // namespace outfeed::fuzz
