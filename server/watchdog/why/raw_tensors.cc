#include "server/watchdog/why/raw_tensors.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"
#include "server/store/layout.h"
#include "server/store/record.h"
#include "server/watchdog/why/npy_writer.h"

namespace outfeed::watchdog {
namespace {

using storage::KeptTensor;

// A page of float8, widened, still fits the 4 MiB that gRPC clients take by default.
constexpr size_t kPartBytes = 512 << 10;
constexpr size_t kOffendersOfOneAttempt = 8;
constexpr size_t kMaxOffenders = 32;
constexpr std::string_view kOffender = "o";
constexpr std::string_view kRecent = "r";

std::string RecordKey(std::string_view id) { return absl::StrCat(Key(kRawTensorTag), "m", id); }
std::string PartsPrefix(std::string_view id) { return absl::StrCat(Key(kRawTensorTag), "d", id); }
std::string PartKey(std::string_view id, uint32_t part) { return PartsPrefix(id) + Key('#', part); }

absl::StatusOr<std::vector<KeptTensor>> List(Store& store, std::string_view run_id,
                                             std::string_view kind) {
  std::vector<KeptTensor> all;
  OUTFEED_RETURN_IF_ERROR(ScanRecords<KeptTensor>(
      store, RunPartition(run_id), KeyRange::WithPrefix(RecordKey(kind)),
      [&](std::string_view, KeptTensor kept) { all.push_back(std::move(kept)); }));
  return all;
}

void AddEntries(std::string_view run_id, const Elements& elements,
                std::vector<Store::Entry>& entries) {
  const std::string& id = elements.kept.tensor().id();
  for (size_t part = 0; part * kPartBytes < elements.bytes.size(); ++part) {
    entries.push_back({RunPartition(run_id), PartKey(id, part),
                       elements.bytes.substr(part * kPartBytes, kPartBytes)});
  }
  entries.push_back({RunPartition(run_id), RecordKey(id), elements.kept.SerializeAsString()});
}

// Those most worth keeping first. Each rank's first comes before any rank's second, since the
// orders of different ranks do not compare.
void SortOffenders(std::vector<KeptTensor>& all) {
  std::ranges::sort(all, {}, [](const KeptTensor& kept) {
    return std::tuple(kept.tensor().step(), kept.phase(), kept.order());
  });
  std::map<std::string, int64_t> latest;
  std::map<std::tuple<std::string, bool, uint32_t>, int> seen;
  std::map<std::string, int> place;
  for (const KeptTensor& kept : all) {
    const v1::RawTensor& tensor = kept.tensor();
    latest[tensor.attempt_id()] = std::max(latest[tensor.attempt_id()], kept.kept_us());
    place[tensor.id()] = seen[{tensor.attempt_id(), tensor.offending(), tensor.rank()}]++;
  }
  std::ranges::sort(all, {}, [&](const KeptTensor& kept) {
    const v1::RawTensor& tensor = kept.tensor();
    return std::tuple(-latest[tensor.attempt_id()], !tensor.offending(), tensor.step(),
                      kept.phase(), place[tensor.id()], tensor.rank());
  });
}

absl::Status Gone(std::string_view id) {
  return absl::NotFoundError(absl::StrCat("the raw tensor ", Quoted(id),
                                          " is not kept, or no longer; `outfeed tensors` lists "
                                          "those that are"));
}

}  // namespace

std::string OffenderId(Slot slot, uint64_t batch, uint32_t index) {
  return absl::StrFormat("%s%x-%x-%x-%x", kOffender, slot.shard, slot.index, batch, index);
}

std::string RecentId(int64_t time_us, Slot slot, uint64_t batch, uint32_t index) {
  return absl::StrFormat("%s%014x-%x-%x-%x-%06x", kRecent, time_us, slot.shard, slot.index, batch,
                         index);
}

absl::Status KeepOffenders(Store& store, std::string_view run_id,
                           const std::vector<Elements>& offenders) {
  OUTFEED_ASSIGN_OR_RETURN(std::vector<KeptTensor> all, List(store, run_id, kOffender));
  absl::flat_hash_set<std::string> stored;
  for (const KeptTensor& kept : all) stored.insert(kept.tensor().id());
  for (const Elements& elements : offenders) {
    if (!stored.contains(elements.kept.tensor().id())) all.push_back(elements.kept);
  }
  SortOffenders(all);

  absl::flat_hash_set<std::string> chosen;
  std::map<std::pair<std::string, bool>, size_t> of_attempt;
  std::vector<KeyRange> displaced;
  size_t bytes = 0;
  for (const KeptTensor& kept : all) {
    const v1::RawTensor& tensor = kept.tensor();
    if (chosen.size() < kMaxOffenders && bytes + tensor.size_bytes() <= 2 * kMaxOffenderBytes &&
        of_attempt[{tensor.attempt_id(), tensor.offending()}]++ < kOffendersOfOneAttempt) {
      chosen.insert(tensor.id());
      bytes += tensor.size_bytes();
    } else if (stored.contains(tensor.id())) {
      displaced.push_back(KeyRange::WithPrefix(PartsPrefix(tensor.id()) + '#'));
      displaced.push_back(KeyRange::Only(RecordKey(tensor.id())));
    }
  }
  std::vector<Store::Entry> entries;
  for (const Elements& elements : offenders) {
    if (chosen.contains(elements.kept.tensor().id())) AddEntries(run_id, elements, entries);
  }
  if (!entries.empty()) OUTFEED_RETURN_IF_ERROR(store.Insert(entries));
  std::ranges::sort(displaced, {}, &KeyRange::begin);
  return displaced.empty() ? absl::OkStatus() : store.Delete(RunPartition(run_id), displaced);
}

absl::Status KeepRecent(Store& store, std::string_view run_id, std::deque<Elements> recent,
                        size_t max_bytes) {
  std::vector<Store::Entry> entries;
  for (; !recent.empty(); recent.pop_front()) AddEntries(run_id, recent.front(), entries);
  OUTFEED_RETURN_IF_ERROR(store.Insert(std::exchange(entries, {})));
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<KeptTensor> all, List(store, run_id, kRecent));
  size_t bytes = 0;
  for (size_t count = 0; count < all.size(); ++count) {
    bytes += all[all.size() - 1 - count].tensor().size_bytes();
    if (count < kMaxRecentTensors && bytes <= max_bytes) continue;
    // By range, which also takes the parts that a crash left without their record.
    const std::string end = all[all.size() - 1 - count].tensor().id() + '~';
    return store.Delete(RunPartition(run_id),
                        std::array{KeyRange{PartsPrefix(kRecent), PartsPrefix(end)},
                                   KeyRange{RecordKey(kRecent), RecordKey(end)}});
  }
  return absl::OkStatus();
}

absl::Status EraseRawTensors(Store& store, std::string_view run_id,
                             const std::set<std::string>& attempt_ids) {
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<KeptTensor> all, List(store, run_id, ""));
  std::vector<KeyRange> ranges;
  for (const KeptTensor& kept : all) {
    if (!attempt_ids.contains(kept.tensor().attempt_id())) continue;
    ranges.push_back(KeyRange::WithPrefix(PartsPrefix(kept.tensor().id()) + '#'));
    ranges.push_back(KeyRange::Only(RecordKey(kept.tensor().id())));
  }
  std::ranges::sort(ranges, {}, &KeyRange::begin);
  return store.Delete(RunPartition(run_id), ranges);
}

absl::StatusOr<std::vector<v1::RawTensor>> ListRawTensors(Store& store, std::string_view run_id) {
  OUTFEED_ASSIGN_OR_RETURN(std::vector<KeptTensor> all, List(store, run_id, kOffender));
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<KeptTensor> recent, List(store, run_id, kRecent));
  SortOffenders(all);
  all.insert(all.end(), recent.rbegin(), recent.rend());
  std::vector<v1::RawTensor> tensors;
  tensors.reserve(all.size());
  for (KeptTensor& kept : all) tensors.push_back(std::move(*kept.mutable_tensor()));
  std::ranges::stable_partition(tensors, &v1::RawTensor::offending);
  return tensors;
}

absl::Status ReadRawTensor(Store& store, std::string_view run_id,
                           const v1::GetRawTensorRequest& request,
                           v1::GetRawTensorResponse& response) {
  constexpr size_t kMaxIdBytes = 100;
  if (request.id().size() > kMaxIdBytes) return Gone(request.id());
  const std::string partition = RunPartition(run_id);
  OUTFEED_ASSIGN_OR_RETURN(const auto kept,
                           GetRecord<KeptTensor>(store, partition, RecordKey(request.id())));
  if (!kept.bytes.has_value()) return Gone(request.id());
  const v1::RawTensor& tensor = *response.mutable_tensor() = kept.record.tensor();
  const size_t parts = (tensor.size_bytes() + kPartBytes - 1) / kPartBytes;
  uint32_t part = 0;
  if (!request.page_token().empty() &&
      (!absl::SimpleAtoi(request.page_token(), &part) || part >= parts)) {
    return absl::InvalidArgumentError("the page token is not one that this tensor's pages gave");
  }
  OUTFEED_ASSIGN_OR_RETURN(const auto bytes, store.Get(partition, PartKey(tensor.id(), part)));
  if (!bytes.has_value()) return Gone(request.id());
  OUTFEED_ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(tensor.dtype()));
  if (part == 0) response.set_npy(NpyHeader(dtype, tensor.shape()));
  AppendNpyElements(dtype, *bytes, *response.mutable_npy());
  if (part + 1 < parts) response.set_next_page_token(absl::StrCat(part + 1));
  return absl::OkStatus();
}

}  // namespace outfeed::watchdog
