#include "server/series/seal.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "outfeed/v1/batch.pb.h"
#include "server/series/fresh_streams.h"
#include "server/series/journal.h"
#include "server/series/manifest.h"
#include "server/series/segment.h"
#include "server/series/spine_builder.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// A stream's part in one segment.
struct Stretch {
  StreamHead head;
  std::string spine;
};

absl::Status DeleteCommit(Store& store, std::string_view partition, CommitId commit) {
  OUTFEED_RETURN_IF_ERROR(
      store.Delete(partition, std::array{KeyRange::WithPrefix(commit.KeyPrefix(kChunkTag)),
                                         KeyRange::WithPrefix(commit.KeyPrefix(kSegmentTag))}));
  return store.Delete(partition, std::array{KeyRange::Only(commit.KeyPrefix(kIntentTag))});
}

// Every sealer does this before it commits. So the only winner whose intent can still exist is the
// manifest's own, and any other intent up to the manifest's generation is a loser's.
absl::Status SettleIntents(Store& store, std::string_view partition, const Manifest& manifest) {
  const KeyRange decided = {Key(kIntentTag), Key(kIntentTag, manifest.commit.generation + 1)};
  std::vector<CommitId> commits;
  OUTFEED_RETURN_IF_ERROR(
      store.Scan(partition, {&decided, 1}, [&](std::string_view key, std::string_view) {
        ByteReader in(key.substr(1));
        commits.push_back({in.BigEndian<uint64_t>(), in.BigEndian<uint64_t>()});
        return true;
      }));
  for (const CommitId commit : commits) {
    OUTFEED_RETURN_IF_ERROR(
        commit == manifest.commit
            ? store.Delete(partition, std::array{KeyRange::Only(commit.KeyPrefix(kIntentTag))})
            : DeleteCommit(store, partition, commit));
  }
  return absl::OkStatus();
}

// Also takes the deleted segments off the manifest's list.
absl::Status Tidy(BlobCache& blobs, std::string_view partition, Manifest& manifest,
                  absl::Time retired_before) {
  Store& store = blobs.store();
  OUTFEED_RETURN_IF_ERROR(SettleIntents(store, partition, manifest));
  OUTFEED_RETURN_IF_ERROR(DeleteJournal(store, partition, manifest.sealed_before, manifest.sealed));
  for (const Manifest::Retired& segment : std::exchange(manifest.retired, {})) {
    if (segment.since > retired_before || blobs.IsPinned(segment.commit)) {
      manifest.retired.push_back(segment);
      continue;
    }
    OUTFEED_RETURN_IF_ERROR(store.Delete(
        partition, std::array{KeyRange::WithPrefix(segment.commit.KeyPrefix(kSegmentTag))}));
  }
  return absl::OkStatus();
}

template <typename Kind>
SpineBuilder<Kind> BuilderOf(const SealOptions& options, BlobWriter& blobs) {
  return {{std::min(options.max_chunk_records, Kind::kMaxChunkRecords), options.fanout}, blobs};
}

// Writes the blobs of one commit.
class CommitWriter {
 public:
  CommitWriter(BlobCache& cache, const std::string& partition, CommitId commit,
               const SealOptions& options)
      : cache_(cache),
        partition_(partition),
        options_(options),
        blobs_(cache.store(), partition, commit) {}

  // Cuts fresh records into chunks. Their names must outlive this object.
  template <typename Kind>
  absl::Status AddFresh(FreshStreams<Kind>& streams) {
    for (auto& [slot, by_name] : streams) {
      for (auto& [name, stream] : by_name) {
        SpineBuilder<Kind> builder = BuilderOf<Kind>(options_, blobs_);
        builder.Add(std::move(stream.records));
        OUTFEED_ASSIGN_OR_RETURN(const std::vector<Piece> spine, std::move(builder).Finish());
        Stretch& stretch = fresh_.emplace_back(StreamHead{{Kind::kTag, name, slot}, stream.first},
                                               EncodePieces(spine));
        for (const Piece& piece : spine) stretch.head.extent.Add(piece.extent);
      }
    }
    return absl::OkStatus();
  }

  // Makes one segment of the fresh streams and of the manifest's last segments, as many as are not
  // much larger. So each loose record is rewritten a logarithmic number of times, until its stream
  // has enough for a chunk; chunks are never rewritten.
  absl::Status Finish(Manifest& manifest, absl::Time now) {
    if (fresh_.empty() && !options_.merges_all) return absl::OkStatus();
    uint64_t bytes = options_.page_bytes;
    for (const Stretch& s : fresh_) bytes += s.head.key.name.size() + s.spine.size();
    std::vector<SegmentCursor> merged;
    while (!manifest.segments.empty() &&
           (options_.merges_all || manifest.segments.back().bytes <= 2 * bytes)) {
      const Segment last = manifest.segments.back();
      manifest.segments.pop_back();
      manifest.retired.push_back({last.index.commit, now});
      bytes += last.bytes;
      OUTFEED_ASSIGN_OR_RETURN(auto cursor, SegmentCursor::Open(cache_, partition_, last, {}));
      merged.insert(merged.begin(), std::move(cursor));
    }
    OUTFEED_ASSIGN_OR_RETURN(manifest.segments.emplace_back(), WriteSegment(merged));
    // Before the commit, after which nothing would lead to them. A node sorts after its children.
    std::ranges::sort(erased_, {}, &KeyRange::begin);
    if (!erased_.empty()) OUTFEED_RETURN_IF_ERROR(cache_.store().Delete(partition_, erased_));
    return blobs_.Flush();
  }

 private:
  absl::StatusOr<Segment> WriteSegment(std::vector<SegmentCursor>& cursors) {
    std::ranges::sort(fresh_, {}, [](const Stretch& s) { return s.head.key; });
    SegmentWriter writer(blobs_, options_.page_bytes);
    auto fresh = fresh_.begin();
    while (true) {
      std::optional<StreamKey> key;
      if (fresh != fresh_.end()) key = fresh->head.key;
      for (const SegmentCursor& cursor : cursors) {
        if (!cursor.done() && (!key.has_value() || cursor.head().key < *key)) {
          key = cursor.head().key;
        }
      }
      if (!key.has_value()) return std::move(writer).Finish();

      std::vector<Stretch> stretches;
      std::vector<SegmentCursor*> taken;
      for (SegmentCursor& cursor : cursors) {
        if (cursor.done() || cursor.head().key != *key) continue;
        OUTFEED_ASSIGN_OR_RETURN(std::string spine, ReadSpine(cache_, partition_, cursor.spine()));
        stretches.push_back({cursor.head(), std::move(spine)});
        taken.push_back(&cursor);
      }
      if (fresh != fresh_.end() && fresh->head.key == *key)
        stretches.push_back(std::move(*fresh++));
      if (options_.purged[key->slot]) {
        for (const Stretch& s : stretches) OUTFEED_RETURN_IF_ERROR(NoteErased(s.spine));
      } else {
        if (stretches.size() > 1) OUTFEED_RETURN_IF_ERROR(Join(stretches));
        OUTFEED_RETURN_IF_ERROR(writer.Add(stretches[0].head, stretches[0].spine));
      }
      for (SegmentCursor* cursor : taken) OUTFEED_RETURN_IF_ERROR(cursor->Next());
    }
  }

  // Of a spine or a node.
  absl::Status NoteErased(std::string_view list) {
    std::vector<Piece> pieces;
    OUTFEED_RETURN_IF_ERROR(DecodePieces(list, pieces));
    for (const Piece& piece : pieces) {
      if (piece.form == Piece::Form::kLoose) continue;
      erased_.push_back(KeyRange::WithPrefix(BlobKey(kChunkTag, piece.blob)));
      if (piece.form != Piece::Form::kNode) continue;
      const auto children = cache_.GetUncached(partition_, kChunkTag, piece.blob);
      // An earlier try has erased it.
      if (absl::IsAborted(children.status())) continue;
      OUTFEED_RETURN_IF_ERROR(children.ok() ? NoteErased(*children) : children.status());
    }
    return absl::OkStatus();
  }

  // Makes the first stretch the whole of them.
  absl::Status Join(std::vector<Stretch>& stretches) {
    std::vector<Piece> pieces;
    for (const Stretch& s : stretches) OUTFEED_RETURN_IF_ERROR(DecodePieces(s.spine, pieces));
    StreamHead& head = stretches[0].head;
    head.extent = {};
    for (const Piece& piece : pieces) head.extent.Add(piece.extent);
    OUTFEED_ASSIGN_OR_RETURN(pieces,
                             JoinPieces(head.key.kind, std::move(pieces), options_, blobs_));
    stretches[0].spine = EncodePieces(pieces);
    return absl::OkStatus();
  }

  BlobCache& cache_;
  const std::string partition_;
  const SealOptions& options_;
  BlobWriter blobs_;
  std::vector<Stretch> fresh_;
  std::vector<KeyRange> erased_;
};

}  // namespace

absl::StatusOr<std::vector<Piece>> JoinPieces(char tag, std::vector<Piece> pieces,
                                              const SealOptions& options, BlobWriter& blobs) {
  OUTFEED_RETURN_IF_ERROR(WithKind(tag, [&]<typename Kind>(Kind) -> absl::Status {
    SpineBuilder<Kind> builder = BuilderOf<Kind>(options, blobs);
    for (Piece& piece : pieces) OUTFEED_RETURN_IF_ERROR(builder.Add(std::move(piece)));
    OUTFEED_ASSIGN_OR_RETURN(pieces, std::move(builder).Finish());
    return absl::OkStatus();
  }));
  return pieces;
}

absl::StatusOr<SealResult> Seal(BlobCache& blobs, const ShardId& shard, absl::Time now,
                                const SealOptions& options) {
  Store& store = blobs.store();
  const std::string partition = shard.partition();
  OUTFEED_ASSIGN_OR_RETURN(Manifest manifest, Manifest::Read(store, partition));
  OUTFEED_RETURN_IF_ERROR(Tidy(blobs, partition, manifest, now - options.grace));

  SealResult result;
  PerKind<FreshStreams> fresh;
  v1::Batch batch;
  const auto add = [&](uint8_t slot, uint64_t number, std::string_view bytes) {
    result.journal_bytes += bytes.size();
    if (options.purged[slot]) return absl::OkStatus();
    if (!batch.ParseFromString(bytes)) return Damaged("a batch of the journal");
    const auto all = [](std::string_view) { return true; };
    return ForEachKind([&]<typename Kind>(Kind) {
      return AddBatch<Kind>(batch, slot, number, all, std::get<FreshStreams<Kind>>(fresh));
    });
  };
  manifest.sealed_before = manifest.sealed;
  OUTFEED_ASSIGN_OR_RETURN(
      result.more, ReadJournal(store, partition, manifest.sealed, add, options.max_journal_bytes));
  if (manifest.sealed == manifest.sealed_before && !options.merges_all) {
    // Or it only looked empty, because another sealer has just deleted the start of it.
    OUTFEED_ASSIGN_OR_RETURN(const Manifest latest, Manifest::Read(store, partition));
    return SealResult{.more = latest.commit != manifest.commit};
  }

  absl::BitGen random;
  manifest.commit = {manifest.commit.generation + 1, absl::Uniform<uint64_t>(random)};
  CommitWriter commit(blobs, partition, manifest.commit, options);
  OUTFEED_RETURN_IF_ERROR(ForEachKind([&]<typename Kind>(Kind) {
    return commit.AddFresh<Kind>(std::get<FreshStreams<Kind>>(fresh));
  }));
  OUTFEED_RETURN_IF_ERROR(commit.Finish(manifest, now));

  // After an error the commit may have won, so only a plain "no" lets its blobs be deleted.
  OUTFEED_ASSIGN_OR_RETURN(const bool won, store.CompareAndSet(partition, Key(kManifestTag),
                                                               manifest.stored, manifest.Encode()));
  if (!won) {
    OUTFEED_RETURN_IF_ERROR(DeleteCommit(store, partition, manifest.commit));
    return SealResult{.journal_bytes = result.journal_bytes, .more = true};
  }
  OUTFEED_RETURN_IF_ERROR(DeleteJournal(store, partition, manifest.sealed_before, manifest.sealed));
  result.committed = true;
  return result;
}

absl::StatusOr<bool> CollectGarbage(BlobCache& blobs, const ShardId& shard,
                                    absl::Time retired_before) {
  const std::string partition = shard.partition();
  OUTFEED_ASSIGN_OR_RETURN(Manifest manifest, Manifest::Read(blobs.store(), partition));
  // From the very start: a stale connection may have stored a batch again after it was sealed.
  manifest.sealed_before = {};
  OUTFEED_RETURN_IF_ERROR(Tidy(blobs, partition, manifest, retired_before));
  return !manifest.retired.empty();
}

}  // namespace outfeed
