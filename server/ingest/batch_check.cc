#include "server/ingest/batch_check.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "server/ingest/batch_records.h"

namespace outfeed {
namespace {

constexpr size_t kMaxReasonBytes = 1000;

bool IsValidName(std::string_view name) { return !name.empty() && name.size() <= kMaxNameBytes; }

absl::Status CheckName(std::string_view name) {
  if (IsValidName(name)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("its name has %d bytes, and must have 1 to %d", name.size(), kMaxNameBytes));
}

absl::Status NegativeEpoch(int64_t epoch) {
  return absl::InvalidArgumentError(
      absl::StrCat("its epoch is ", epoch, ", and must be 0 or more"));
}

void CleanScalars(v1::Batch& batch, Faults& faults) {
  v1::ScalarRows& rows = *batch.mutable_scalars();
  absl::Status whole = CheckRows(rows, batch.names_size());
  if (rows.values_size() > kMaxBatchValues) {
    whole = absl::InvalidArgumentError(absl::StrCat(
        "the batch has ", rows.values_size(), " scalars, past the limit of ", kMaxBatchValues));
  }
  if (!whole.ok()) {
    faults.removed.set_points(rows.values_size());
    faults.AddReason(whole.message());
    return batch.clear_scalars();
  }
  const auto valid_epoch = [](int64_t epoch) { return epoch >= kNoEpoch; };
  if (std::ranges::all_of(batch.names(), IsValidName) &&
      std::ranges::all_of(rows.epochs(), valid_epoch)) {
    return;
  }
  const auto refuse = [&, first = true](uint32_t name_index, int64_t epoch) mutable {
    const std::string& name = batch.names(name_index);
    if (valid_epoch(epoch) && IsValidName(name)) return false;
    if (!std::exchange(first, false)) return true;
    const absl::Status cause = valid_epoch(epoch) ? CheckName(name) : NegativeEpoch(epoch);
    faults.AddReason(absl::StrCat("the scalar ", Quoted(name), ": ", cause.message()));
    return true;
  };
  RemoveScalars(rows, refuse, faults.removed);
}

}  // namespace

void Faults::AddReason(std::string_view reason) {
  if (reasons.size() >= kMaxReasonBytes || absl::StrContains(reasons, reason)) return;
  absl::StrAppend(&reasons, reasons.empty() ? "" : "; ", Truncated(reason, kMaxReasonBytes));
}

Faults CleanBatch(v1::Batch& batch,
                  absl::FunctionRef<absl::Status(const v1::EvaluationRecord&)> check_evaluation) {
  Faults faults;
  if (!batch.unknown_fields().empty()) {
    faults.AddReason("the batch holds a kind of record that this server is too old to know");
    batch.mutable_unknown_fields()->Clear();
  }
  CleanScalars(batch, faults);
  const auto refuse = [&]<typename List>(List, auto& record) {
    if (std::cmp_greater_equal(record.name_index(), batch.names_size())) {
      faults.AddReason(absl::StrFormat("a %s has the name index %d, but the batch has %d names",
                                       List::kSingular, record.name_index(), batch.names_size()));
      return true;
    }
    const std::string& name = batch.names(record.name_index());
    absl::Status status = record.epoch() < 0 ? NegativeEpoch(record.epoch()) : CheckName(name);
    if constexpr (std::is_same_v<List, Evaluations>) {
      if (status.ok()) status = check_evaluation(record);
    } else {
      if (status.ok()) status = List::Check(record);
    }
    if (status.ok()) return false;
    faults.AddReason(absl::StrFormat("the %s %s at step %d: %s", List::kSingular, Quoted(name),
                                     record.step(), status.message()));
    return true;
  };
  RemoveMessages(batch, refuse, faults.removed);
  return faults;
}

std::vector<std::string> TakeElements(v1::Batch& batch) {
  std::vector<std::string> elements(batch.tensors_size());
  for (int i = 0; i < batch.tensors_size(); ++i) {
    v1::Tensor& tensor = *batch.mutable_tensors(i)->mutable_tensor();
    if (!tensor.data().empty()) elements[i].swap(*tensor.mutable_data());
  }
  return elements;
}

}  // namespace outfeed
