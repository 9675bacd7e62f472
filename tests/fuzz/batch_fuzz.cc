// A batch from the wire, through the check, into the streams that sealing takes.

#include "absl/strings/str_cat.h"
#include "server/ingest/batch_check.h"
#include "server/series/fresh_streams.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/sample_batch.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {
namespace {

Faults Clean(v1::Batch& batch) {
  return CleanBatch(batch, [](const v1::EvaluationRecord&) { return absl::OkStatus(); });
}

template <typename Kind>
size_t CountSealed(const v1::Batch& batch) {
  FreshStreams<Kind> streams;
  const absl::Status added =
      AddBatch<Kind>(batch, 0, 1, [](std::string_view) { return true; }, streams);
  Require(added.ok(), added.message());
  size_t count = 0;
  for (const auto& [name, stream] : streams[0]) {
    const auto decoded = Kind::DecodeChunk(Kind::EncodeChunk(stream.records), Detail::kAll);
    Require(decoded.ok(), decoded.status().message());
    typename Kind::TotalStats total;
    for (const auto& record : *decoded) total.Add(record);
    count += decoded->size();
  }
  return count;
}

}  // namespace

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const std::string_view part : kSampleParts) {
    seeds.push_back(FromText<v1::Batch>(absl::StrCat(kSampleNames, part)).SerializeAsString());
  }
  return seeds;
}

// Each record is either stored or counted as a fault, with a reason.
bool Try(std::string_view input) {
  v1::Batch batch;
  if (!batch.ParseFromString(input)) return false;
  const size_t points = batch.scalars().values_size();
  const size_t tensors = batch.tensors_size();
  const Faults faults = Clean(batch);
  Require(faults.removed.ByteSizeLong() == 0 || !faults.reasons.empty());
  TakeElements(batch);
  Require(CountSealed<ScalarKind>(batch) + faults.removed.points() == points);
  Require(CountSealed<TensorKind>(batch) + faults.removed.tensors() == tensors);
  const std::string still_wrong = Clean(batch).reasons;
  Require(still_wrong.empty(), still_wrong);
  return faults.reasons.empty();
}

std::string Mutated(std::string_view input, Random& random) {
  v1::Batch batch;
  if (!batch.ParseFromString(input)) batch.Clear();
  Mutate(batch, random);
  return batch.SerializeAsString();
}

}  // namespace outfeed::fuzz
