#include "server/series/evaluation/part_store.h"

#include <algorithm>
#include <array>
#include <utility>

#include "server/store/large_value.h"

namespace outfeed {
namespace {

// The last byte of a part's keys.
constexpr char kHeader = 'h';
constexpr char kResult = 'r';

constexpr size_t kMaxReadAtOnce = 100;
constexpr size_t kBytesReadAtOnce = 8 << 20;

std::string IdKey(char tag, PartId id) { return Key(tag, id.slot, id.batch, id.item); }

PartId ReadId(ByteReader& in) {
  in.Bytes(1);
  return {in.BigEndian<uint8_t>(), in.BigEndian<uint64_t>(), in.BigEndian<uint32_t>()};
}

std::string NamePrefix(std::string_view name) {
  return absl::StrCat(Key(kDerivedTag, static_cast<uint16_t>(name.size())), name);
}

std::string PartKey(std::string_view name, PartId id, char what) {
  return absl::StrCat(NamePrefix(name), IdKey('/', id), Key(what));
}

storage::ScoreSet Separate(const v1::Predictions& predictions) {
  storage::ScoreSet scores;
  for (int i = 0; i < predictions.scores_size(); ++i) {
    (predictions.labels(i) ? scores.mutable_positives() : scores.mutable_negatives())
        ->Add(predictions.scores(i));
  }
  return scores;
}

std::vector<KeyRange> RangesOf(const std::optional<std::vector<std::string>>& names) {
  if (!names.has_value()) return {KeyRange::WithPrefix(Key(kDerivedTag))};
  std::vector<KeyRange> ranges;
  for (const std::string& name : *names) ranges.push_back(KeyRange::WithPrefix(NamePrefix(name)));
  std::ranges::sort(ranges, {}, &KeyRange::begin);
  ranges.erase(std::ranges::unique(ranges, {}, &KeyRange::begin).begin(), ranges.end());
  return ranges;
}

}  // namespace

absl::Status StoreEvaluations(Store& store, const ShardId& shard, uint8_t slot,
                              const v1::Batch& batch) {
  const std::string partition = shard.partition();
  std::vector<Store::Entry> entries;
  for (int item = 0; item < batch.evaluations_size(); ++item) {
    const v1::EvaluationRecord& record = batch.evaluations(item);
    const std::string& name = batch.names(record.name_index());
    const PartId id = {slot, batch.number(), static_cast<uint32_t>(item)};
    storage::PartHeader header;
    header.set_step(record.step());
    header.set_epoch(record.has_epoch() ? record.epoch() : kNoEpoch);
    header.set_time_ms(record.time_ms());
    header.set_predictions(record.has_predictions());
    header.set_samples(record.predictions().scores_size());
    if (record.has_norm()) *header.mutable_norm() = record.norm();
    entries.push_back({partition, PartKey(name, id, kHeader), header.SerializeAsString()});
    if (record.has_predictions()) {
      AppendLargeValue(partition, IdKey(kEvaluationDetailTag, id),
                       Separate(record.predictions()).SerializeAsString(), entries);
    } else if (record.has_ctc()) {
      std::string value;
      PutSized(name, value);
      record.ctc().AppendToString(&value);
      AppendLargeValue(partition, IdKey(kEmissionsTag, id), value, entries);
    }
  }
  return store.Insert(entries);
}

absl::StatusOr<std::vector<WaitingEvaluation>> NextWaiting(Store& store, const ShardId& shard,
                                                           std::optional<PartId> after) {
  KeyRange range = KeyRange::WithPrefix(Key(kEmissionsTag));
  if (after.has_value()) range.begin = KeyRange::WithPrefix(IdKey(kEmissionsTag, *after)).end;
  std::vector<WaitingEvaluation> waiting;
  size_t bytes = 0;
  bool whole = true;
  OUTFEED_RETURN_IF_ERROR(ScanLargeValues(
      store, shard.partition(), {&range, 1}, [&](std::string_view key, std::string_view value) {
        ByteReader key_reader(key);
        ByteReader in(value);
        waiting.emplace_back(std::string(in.Sized()), ReadId(key_reader));
        whole = in.ok() && waiting.back().evaluation.ParseFromString(in.rest());
        bytes += value.size();
        return whole && waiting.size() < kMaxReadAtOnce && bytes < kBytesReadAtOnce;
      }));
  if (!whole) return Damaged("an evaluation's emissions");
  return waiting;
}

absl::StatusOr<bool> AnyWaiting(Store& store, const RunView& run) {
  bool any = false;
  for (const auto& [shard, slots] : run.shards) {
    OUTFEED_RETURN_IF_ERROR(store.Scan(ShardId{run.id, shard}.partition(),
                                       std::array{KeyRange::WithPrefix(Key(kEmissionsTag))},
                                       [&](std::string_view, std::string_view) {
                                         any = true;
                                         return false;
                                       }));
  }
  return any;
}

absl::Status StoreResult(Store& store, const ShardId& shard, const WaitingEvaluation& waiting,
                         const storage::ErrorCounts& counts, const storage::WorstRows& worst) {
  const std::string partition = shard.partition();
  std::vector<Store::Entry> detail;
  AppendLargeValue(partition, IdKey(kEvaluationDetailTag, waiting.id), worst.SerializeAsString(),
                   detail);
  OUTFEED_RETURN_IF_ERROR(store.Insert(detail));
  OUTFEED_RETURN_IF_ERROR(store.Insert(std::array{Store::Entry{
      partition, PartKey(waiting.name, waiting.id, kResult), counts.SerializeAsString()}}));
  return store.Delete(partition,
                      std::array{KeyRange::WithPrefix(IdKey(kEmissionsTag, waiting.id))});
}

absl::Status EraseParts(Store& store, const ShardId& shard, const std::set<uint8_t>& slots) {
  std::vector<KeyRange> ranges;
  OUTFEED_RETURN_IF_ERROR(store.Scan(
      shard.partition(), RangesOf(std::nullopt), [&](std::string_view key, std::string_view) {
        ByteReader in(key.substr(1));
        const std::string_view name = in.Bytes(in.BigEndian<uint16_t>());
        const uint8_t slot = ReadId(in).slot;
        const std::string prefix = NamePrefix(name) + Key('/', slot);
        if (slots.contains(slot) && (ranges.empty() || ranges.back().begin != prefix)) {
          ranges.push_back(KeyRange::WithPrefix(prefix));
        }
        return true;
      }));
  for (const char tag : {kEmissionsTag, kEvaluationDetailTag}) {
    for (const uint8_t slot : slots) ranges.push_back(KeyRange::WithPrefix(Key(tag, slot)));
  }
  return store.Delete(shard.partition(), ranges);
}

absl::StatusOr<std::vector<Part>> ReadParts(Store& store, const RunView& run,
                                            const Positions& reached,
                                            const std::optional<std::vector<std::string>>& names) {
  std::vector<Part> parts;
  for (const auto& [shard, watermarks] : reached) {
    bool whole = true;
    std::string result_key;
    const auto add = [&](std::string_view key, std::string_view value) {
      if (key == result_key) return whole = parts.back().counts.emplace().ParseFromString(value);
      ByteReader in(key.substr(1));
      Part part{.name = std::string(in.Bytes(in.BigEndian<uint16_t>())), .id = ReadId(in)};
      if (in.rest() != Key(kHeader) || part.id.batch > watermarks[part.id.slot]) return true;
      part.writer = run.WriterAt({shard, part.id.slot});
      if (part.writer == nullptr) return true;
      whole = part.header.ParseFromString(value);
      result_key = PartKey(part.name, part.id, kResult);
      parts.push_back(std::move(part));
      return whole;
    };
    OUTFEED_RETURN_IF_ERROR(store.Scan(ShardId{run.id, shard}.partition(), RangesOf(names), add));
    if (!whole) return Damaged("a part of a derived metric");
  }
  return parts;
}

absl::StatusOr<std::string> ReadDetail(Store& store, const RunView& run, const Part& part) {
  OUTFEED_ASSIGN_OR_RETURN(
      auto bytes, GetLargeValue(store, ShardId{run.id, part.writer->slot.shard}.partition(),
                                IdKey(kEvaluationDetailTag, part.id)));
  if (!bytes.has_value()) return absl::AbortedError("the detail of an evaluation is missing");
  return *std::move(bytes);
}

}  // namespace outfeed
