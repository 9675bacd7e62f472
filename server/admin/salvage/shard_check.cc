#include "server/admin/salvage/shard_check.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "formats/text/quote.h"
#include "server/runs/tally.h"
#include "server/series/kinds/kinds.h"
#include "server/series/manifest.h"
#include "server/series/seal.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kCacheBytes = 8 << 20;

// Other errors say nothing about the data.
bool MeansGone(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsDataLoss(status);
}

class ShardChecker {
 public:
  ShardChecker(Store& store, const ShardId& shard, bool repair)
      : store_(store),
        shard_(shard),
        partition_(shard.partition()),
        repair_(repair),
        blobs_(store, kCacheBytes) {}

  absl::StatusOr<ShardFindings> Run() && {
    OUTFEED_ASSIGN_OR_RETURN(manifest_, Manifest::Read(store_, partition_));
    OUTFEED_RETURN_IF_ERROR(AdoptLaterSegments());
    for (auto segment = manifest_.segments.rbegin(); segment != manifest_.segments.rend();) {
      OUTFEED_RETURN_IF_ERROR(ReadSegment(*segment++));
    }
    if (repair_ && !findings_.losses.empty()) OUTFEED_RETURN_IF_ERROR(Rewrite());

    Watermarks reached = manifest_.sealed;
    OUTFEED_ASSIGN_OR_RETURN(const auto holes, FindJournalHoles(store_, partition_, reached));
    for (size_t slot = 0; slot < kSlotsPerShard; ++slot) {
      if (reached[slot] > 0) findings_.slots = slot + 1;
    }
    // In a sound store too, a refused write leaves a hole until its writer fills it.
    if (repair_) OUTFEED_RETURN_IF_ERROR(CloseAndSeal(holes));
    return std::move(findings_);
  }

 private:
  struct Stream {
    FirstRecord first;
    int64_t first_batch = Interval::kMax;
    // Only for a repair.
    std::vector<Piece> pieces;
  };

  // A crash leaves the blobs of at most the next generation, with the journal that they came from.
  // Anything more means that the manifest was lost, and that an older one has taken its place.
  absl::Status AdoptLaterSegments() {
    const uint64_t next = manifest_.commit.generation + 1;
    const KeyRange range = {Key(kSegmentTag, next), KeyRange::WithPrefix(Key(kSegmentTag)).end};
    std::vector<Segment> later;
    OUTFEED_RETURN_IF_ERROR(store_.Scan(partition_, {&range, 1}, [&](auto key, auto) {
      ByteReader in(key.substr(1));
      const CommitId commit = {in.BigEndian<uint64_t>(), in.BigEndian<uint64_t>()};
      if (later.empty() || later.back().index.commit != commit) later.emplace_back();
      // A segment's index is its last blob.
      later.back().index = {commit, in.BigEndian<uint32_t>()};
      return true;
    }));
    if (later.empty()) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(const Watermarks durable, ReadDurable(store_, partition_));
    const uint64_t generation = later.back().index.commit.generation;
    if (generation == next && durable != manifest_.sealed) return absl::OkStatus();

    findings_.losses.push_back({.what = "the list of its sealed data, which is made anew"});
    outdated_ = true;
    manifest_.commit.generation = generation;
    std::ranges::copy(later, std::back_inserter(manifest_.segments));
    return absl::OkStatus();
  }

  absl::Status ReadSegment(const Segment& segment) {
    auto cursor = SegmentCursor::OpenBefore(blobs_, partition_, segment, {});
    // An outdated manifest lists segments that have since been merged into others.
    if (outdated_ && absl::IsAborted(cursor.status())) return absl::OkStatus();
    if (!cursor.ok()) return NoteLostList(cursor.status());
    while (true) {
      if (const absl::Status next = cursor->Next(); !next.ok()) {
        OUTFEED_RETURN_IF_ERROR(NoteLostList(next));
      } else if (cursor->done()) {
        return absl::OkStatus();
      } else {
        OUTFEED_RETURN_IF_ERROR(ReadStretch(cursor->head(), cursor->spine()));
      }
    }
  }

  absl::Status NoteLostList(const absl::Status& status) {
    if (!MeansGone(status)) return status;
    findings_.losses.push_back(
        {.what = "a list of series, and with it an unknown number of their points"});
    return absl::OkStatus();
  }

  // Stretches come newest first.
  absl::Status ReadStretch(const StreamHead& head, const SpineLocation& location) {
    Stream& stream = streams_[{head.key.kind, std::string(head.key.name), head.key.slot}];
    // A later segment has taken this one in.
    if (head.extent.batch.high >= stream.first_batch) return absl::OkStatus();
    stream.first = head.first;
    stream.first_batch = head.extent.batch.low;
    uint64_t& sealed = manifest_.sealed[head.key.slot];
    sealed = std::max<uint64_t>(sealed, head.extent.batch.high);

    std::vector<Piece> kept;
    OUTFEED_RETURN_IF_ERROR(
        ReadPieces(head.key, head.extent, ReadSpine(blobs_, partition_, location), kept).status());
    if (repair_) stream.pieces.insert(stream.pieces.begin(), kept.begin(), kept.end());
    return absl::OkStatus();
  }

  // Of a spine or a node: adds the pieces that are whole to `kept`, and returns whether all are.
  absl::StatusOr<bool> ReadPieces(const StreamKey& key, const Extent& extent,
                                  const absl::StatusOr<std::string>& list,
                                  std::vector<Piece>& kept) {
    std::vector<Piece> pieces;
    const absl::Status listed = list.ok() ? DecodePieces(*list, pieces) : list.status();
    if (!listed.ok()) return NoteLostRecords(listed, key, extent);
    bool all = true;
    for (Piece& piece : pieces) {
      std::vector<Piece> parts;
      const absl::StatusOr<std::string> bytes =
          piece.form == Piece::Form::kLoose ? piece.loose
                                            : blobs_.GetUncached(partition_, kChunkTag, piece.blob);
      OUTFEED_ASSIGN_OR_RETURN(const bool whole, piece.form == Piece::Form::kNode
                                                     ? ReadPieces(key, piece.extent, bytes, parts)
                                                     : ReadChunk(key, piece.extent, bytes));
      if (whole) parts = {std::move(piece)};
      std::ranges::move(parts, std::back_inserter(kept));
      all &= whole;
    }
    return all;
  }

  absl::StatusOr<bool> ReadChunk(const StreamKey& key, const Extent& extent,
                                 const absl::StatusOr<std::string>& bytes) {
    absl::Status read = bytes.status();
    if (read.ok()) {
      read = WithKind(key.kind, [&]<typename Kind>(Kind) {
        return Kind::DecodeChunk(*bytes, Detail::kAll).status();
      });
    }
    if (!read.ok()) return NoteLostRecords(read, key, extent);
    findings_.records += extent.count;
    return true;
  }

  absl::StatusOr<bool> NoteLostRecords(const absl::Status& cause, const StreamKey& key,
                                       const Extent& extent) {
    if (!MeansGone(cause)) return cause;
    Loss& loss =
        findings_.losses.emplace_back(Loss{.slot = key.slot,
                                           .first_batch = static_cast<uint64_t>(extent.batch.low),
                                           .last_batch = static_cast<uint64_t>(extent.batch.high)});
    OUTFEED_RETURN_IF_ERROR(WithKind(key.kind, [&]<typename Kind>(Kind) {
      loss.what = absl::StrFormat("%d %s of %s, steps %d to %d", extent.count, Kind::kPlural,
                                  Quoted(key.name), extent.step.low, extent.step.high);
      AddCount(Kind::kTallyField, extent.count, loss.size);
      return absl::OkStatus();
    }));
    return false;
  }

  // Commits one segment of all that is left, in place of the others.
  absl::Status Rewrite() {
    absl::BitGen random;
    manifest_.commit = {manifest_.commit.generation + 1, absl::Uniform<uint64_t>(random)};
    const SealOptions options;
    BlobWriter blobs(store_, partition_, manifest_.commit);
    SegmentWriter writer(blobs, options.page_bytes);
    for (auto& [key, stream] : streams_) {
      if (stream.pieces.empty()) continue;
      const auto& [kind, name, slot] = key;
      StreamHead head{{kind, name, slot}, stream.first};
      for (const Piece& piece : stream.pieces) head.extent.Add(piece.extent);
      OUTFEED_ASSIGN_OR_RETURN(const std::vector<Piece> spine,
                               JoinPieces(kind, std::move(stream.pieces), options, blobs));
      OUTFEED_RETURN_IF_ERROR(writer.Add(head, EncodePieces(spine)));
    }
    manifest_.segments.resize(1);
    OUTFEED_ASSIGN_OR_RETURN(manifest_.segments[0], std::move(writer).Finish());
    OUTFEED_RETURN_IF_ERROR(blobs.Flush());
    manifest_.retired.clear();
    manifest_.sealed_before = {};
    OUTFEED_RETURN_IF_ERROR(store_.Delete(
        partition_,
        std::array{KeyRange{Key(kSegmentTag), Key(kSegmentTag, manifest_.commit.generation)}}));
    return store_.CompareAndSet(partition_, Key(kManifestTag), manifest_.stored, manifest_.Encode())
        .status();
  }

  // It seals too, since the marker that would have a server do so may be lost.
  absl::Status CloseAndSeal(const std::vector<JournalHole>& holes) {
    std::vector<Store::Entry> skips;
    for (const auto& [slot, first, last] : holes) {
      AppendToJournal(partition_, slot, first, last, "", skips);
      findings_.losses.push_back({slot,
                                  first == last ? absl::StrCat("batch ", first)
                                                : absl::StrCat("batches ", first, " to ", last),
                                  first, last});
    }
    OUTFEED_RETURN_IF_ERROR(store_.Insert(skips));
    // A lost deletion brings back the intents of commits that won, and those must not be undone.
    const KeyRange decided = {Key(kIntentTag), Key(kIntentTag, manifest_.commit.generation + 1)};
    OUTFEED_RETURN_IF_ERROR(store_.Delete(partition_, {&decided, 1}));
    for (SealResult sealed{.more = true}; sealed.more;) {
      OUTFEED_ASSIGN_OR_RETURN(sealed, Seal(blobs_, shard_, absl::Now()));
    }
    return CollectGarbage(blobs_, shard_, absl::InfiniteFuture()).status();
  }

  Store& store_;
  const ShardId shard_;
  const std::string partition_;
  const bool repair_;
  BlobCache blobs_;
  Manifest manifest_;
  bool outdated_ = false;
  // In the order of StreamKey.
  std::map<std::tuple<char, std::string, uint8_t>, Stream> streams_;
  ShardFindings findings_;
};

}  // namespace

absl::StatusOr<ShardFindings> CheckShard(Store& store, const ShardId& shard, bool repair) {
  return ShardChecker(store, shard, repair).Run();
}

}  // namespace outfeed
