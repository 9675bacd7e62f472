#include "server/ingest/batch_check.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "proto/tensor_conversion.h"
#include "server/series/fresh_streams.h"
#include "status/macros.h"
#include "tensor/summarize.h"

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
    faults.points += rows.values_size();
    faults.AddReason(whole.message());
    return batch.clear_scalars();
  }
  const auto valid_epoch = [](int64_t epoch) { return epoch >= kNoEpoch; };
  if (std::ranges::all_of(batch.names(), IsValidName) &&
      std::ranges::all_of(rows.epochs(), valid_epoch)) {
    return;
  }

  int next = 0;
  int kept = 0;
  for (int row = 0; row < rows.steps_size(); ++row) {
    const int kept_before = kept;
    const int64_t epoch = rows.epochs().empty() ? kNoEpoch : rows.epochs(row);
    for (const int end = next + rows.sizes(row); next < end; ++next) {
      const std::string& name = batch.names(rows.name_indexes(next));
      if (valid_epoch(epoch) && IsValidName(name)) {
        rows.set_name_indexes(kept, rows.name_indexes(next));
        rows.set_values(kept++, rows.values(next));
      } else if (faults.points++ == 0) {
        const absl::Status cause = valid_epoch(epoch) ? CheckName(name) : NegativeEpoch(epoch);
        faults.AddReason(absl::StrCat("the scalar ", Quoted(name), ": ", cause.message()));
      }
    }
    rows.set_sizes(row, kept - kept_before);
  }
  rows.mutable_name_indexes()->Truncate(kept);
  rows.mutable_values()->Truncate(kept);
}

absl::Status Summarise(v1::TensorRecord& record) {
  if (!v1::TensorRole_IsValid(record.role())) {
    return absl::InvalidArgumentError(absl::StrCat("unknown role ", record.role()));
  }
  if (record.role() == v1::TENSOR_ROLE_UNSPECIFIED) record.set_role(v1::TENSOR_ROLE_OTHER);
  v1::Tensor& tensor = *record.mutable_tensor();
  if (record.has_summary()) {
    OUTFEED_RETURN_IF_ERROR(DTypeFromNumber(tensor.dtype()).status());
    OUTFEED_ASSIGN_OR_RETURN(const int64_t elements, CountElements(tensor.shape()));
    OUTFEED_RETURN_IF_ERROR(FromProto(record.summary()).status());
    if (std::cmp_greater(record.summary().count(), elements)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("its summary counts %d values, but its shape has only %d",
                          record.summary().count(), elements));
    }
    if (!tensor.data().empty() && !ViewOf(tensor).ok()) tensor.clear_data();
  } else {
    OUTFEED_ASSIGN_OR_RETURN(const TensorView view, ViewOf(tensor));
    OUTFEED_ASSIGN_OR_RETURN(const RowMask mask, FromProto(record.mask()));
    OUTFEED_ASSIGN_OR_RETURN(const TensorSummary summary, Summarize(view, mask));
    tensor.set_dtype(static_cast<v1::DType>(view.dtype()));
    ToProto(summary, *record.mutable_summary());
    if (!tensor.values().empty()) {
      tensor.set_data(reinterpret_cast<const char*>(view.bytes().data()), view.bytes().size());
    }
  }
  tensor.clear_values();
  record.clear_mask();
  return absl::OkStatus();
}

// Keeps the records that have a valid name and epoch and pass `check`. Returns how many did not.
template <typename Record, typename Check>
uint64_t CleanRecords(const v1::Batch& batch, google::protobuf::RepeatedPtrField<Record>& records,
                      std::string_view what, Check check, Faults& faults) {
  int kept = 0;
  for (int i = 0; i < records.size(); ++i) {
    Record& record = records[i];
    if (std::cmp_greater_equal(record.name_index(), batch.names_size())) {
      faults.AddReason(absl::StrFormat("a %s has the name index %d, but the batch has %d names",
                                       what, record.name_index(), batch.names_size()));
      continue;
    }
    const std::string& name = batch.names(record.name_index());
    absl::Status status = record.epoch() < 0 ? NegativeEpoch(record.epoch()) : CheckName(name);
    if (status.ok()) status = check(record);
    if (status.ok()) {
      records.SwapElements(kept++, i);
    } else {
      faults.AddReason(absl::StrFormat("the %s %s at step %d: %s", what, Quoted(name),
                                       record.step(), status.message()));
    }
  }
  const int rejected = records.size() - kept;
  records.DeleteSubrange(kept, rejected);
  return rejected;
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
  faults.tensors = CleanRecords(batch, *batch.mutable_tensors(), "tensor", Summarise, faults);
  faults.evaluations =
      CleanRecords(batch, *batch.mutable_evaluations(), "evaluation", check_evaluation, faults);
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
