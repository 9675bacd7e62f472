#include "decoder/service/evaluation.h"

#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "decoder/service/batch_plan.h"
#include "decoder/service/limits.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

const v1::Transcript& ReferenceOf(const v1::CtcEvaluation& evaluation, const BatchPlan& batch,
                                  size_t real_row) {
  const bool padded = evaluation.references_size() == batch.row_count();
  return evaluation.references(padded ? batch.real_rows()[real_row].index : real_row);
}

absl::Status CheckReference(const v1::Transcript& reference, const Format& format, int64_t frames) {
  OUTFEED_RETURN_IF_ERROR(format.Check(reference));
  const double length = reference.text().size() + reference.labels_size();
  OUTFEED_RETURN_IF_ERROR(kTranscriptLimit.Check(length));
  return kAlignmentLimit.Check(length * frames * format.FrameWeight());
}

absl::StatusOr<BatchPlan> Prepare(const DecodeService& service,
                                  const v1::CtcEvaluation& evaluation) {
  OUTFEED_ASSIGN_OR_RETURN(
      BatchPlan batch, BatchPlan::Create(service.models(), evaluation.batch(), evaluation.format(),
                                         evaluation.options()));
  const std::span<const BatchPlan::Row> rows = batch.real_rows();
  const int count = evaluation.references_size();
  if (count != batch.row_count() && count != std::ssize(rows)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "there are %d references, but the batch has %d rows, %d of them real; give one for each",
        count, batch.row_count(), rows.size()));
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    OUTFEED_RETURN_IF_ERROR(rows[i].emissions.status());
    const absl::Status status = CheckReference(ReferenceOf(evaluation, batch, i), batch.format(),
                                               rows[i].emissions->frames());
    if (!status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("the reference of row %d: %s", rows[i].index, status.message()));
    }
  }
  return batch;
}

// Word by word, so that the spacing stays as it was given.
std::string InCaseOf(const Vocabulary& vocabulary, std::string_view text) {
  return absl::StrJoin(
      absl::StrSplit(text, ' '), " ",
      [&](std::string* out, std::string_view word) { *out += vocabulary.Normalize(word); });
}

EvaluatedRow Compare(const v1::Transcript& reference, std::span<const int32_t> labels,
                     const Vocabulary* vocabulary) {
  const std::span<const int32_t> truth(reference.labels().data(), reference.labels_size());
  EvaluatedRow row;
  if (vocabulary == nullptr) {
    row.hypothesis = absl::StrJoin(labels, " ");
    row.reference = absl::StrJoin(truth, " ");
    row.characters = row.words = {EditDistance(truth, labels), std::ssize(truth)};
  } else {
    row.hypothesis = vocabulary->Text(labels);
    row.reference =
        truth.empty() ? InCaseOf(*vocabulary, reference.text()) : vocabulary->Text(truth);
    row.characters = CountErrors(row.reference, row.hypothesis, TextUnit::kCharacters);
    row.words = CountErrors(row.reference, row.hypothesis, TextUnit::kWords);
  }
  return row;
}

}  // namespace

absl::Status CheckEvaluation(const DecodeService& service, const v1::CtcEvaluation& evaluation) {
  return Prepare(service, evaluation).status();
}

absl::StatusOr<std::vector<EvaluatedRow>> Evaluate(const DecodeService& service,
                                                   const v1::CtcEvaluation& evaluation,
                                                   const WorkContext& context) {
  OUTFEED_ASSIGN_OR_RETURN(const BatchPlan batch, Prepare(service, evaluation));
  std::vector<EvaluatedRow> rows(batch.real_rows().size());
  OUTFEED_RETURN_IF_ERROR(
      batch.Run(context, [&](size_t i, const absl::StatusOr<std::vector<Path>>& paths) {
        std::span<const int32_t> labels;
        if (paths.ok() && !paths->empty()) labels = paths->front().labels;
        rows[i] = Compare(ReferenceOf(evaluation, batch, i), labels, batch.format().vocabulary());
        rows[i].row = batch.real_rows()[i].index;
        rows[i].failure = paths.status();
      }));
  return rows;
}

void ToProto(const Edit& edit, v1::Edit& message) {
  message.set_kind(static_cast<v1::EditKind>(edit.kind));
  message.set_reference(edit.reference);
  message.set_hypothesis(edit.hypothesis);
}

}  // namespace outfeed::ctc
