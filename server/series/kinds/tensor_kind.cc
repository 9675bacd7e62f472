#include "server/series/kinds/tensor_kind.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "proto/tensor_conversion.h"
#include "server/series/kinds/columns.h"
#include "status/macros.h"
#include "tensor/summarize.h"

namespace outfeed {
namespace {

constexpr uint64_t TensorSummary::* kCounts[] = {
    &TensorSummary::count, &TensorSummary::nan_count, &TensorSummary::pos_inf_count,
    &TensorSummary::neg_inf_count, &TensorSummary::zero_count};
constexpr double TensorSummary::* kMoments[] = {&TensorSummary::mean, &TensorSummary::std,
                                                &TensorSummary::min, &TensorSummary::max};

// Every element of a list takes a byte or more, which bounds what a damaged size can allocate.
size_t ReadSize(ByteReader& in) {
  const uint64_t size = in.Varint();
  if (size > in.rest().size()) in.Fail();
  return in.ok() ? size : 0;
}

void PutMoments(const TensorSummary& summary, std::string& out) {
  for (const auto count : kCounts) PutVarint(summary.*count, out);
  for (const auto moment : kMoments) PutFixed(summary.*moment, out);
}

TensorSummary ReadMoments(ByteReader& in) {
  TensorSummary summary;
  for (const auto count : kCounts) summary.*count = in.Varint();
  for (const auto moment : kMoments) summary.*moment = in.Fixed<double>();
  if (summary.finite_count() != 0 && !(summary.min <= summary.max)) in.Fail();
  return summary;
}

// The gaps between bins come before the counts, because they are nearly all 1 and compress away.
void PutHistogram(const Histogram& histogram, std::string& out) {
  for (const auto* side : {&histogram.negative, &histogram.positive}) {
    PutVarint(side->size(), out);
    int32_t previous = 0;
    for (const HistogramBin& bin : *side) {
      PutSigned(bin.index - previous, out);
      previous = bin.index;
    }
    for (const HistogramBin& bin : *side) PutVarint(bin.count, out);
  }
}

Histogram ReadHistogram(ByteReader& in) {
  Histogram histogram;
  for (auto* side : {&histogram.negative, &histogram.positive}) {
    side->resize(ReadSize(in));
    int64_t index = 0;
    for (HistogramBin& bin : *side) {
      index = WrappingPlus(index, in.Signed());
      if (index < kLowestBin || index > kHighestBin) in.Fail();
      bin.index = static_cast<int32_t>(index);
    }
    for (HistogramBin& bin : *side) bin.count = in.Varint();
  }
  return histogram;
}

// The role is the low byte of a number whose other bits were 0 in format 1.
constexpr int kPhaseShift = 8;
constexpr int kProbeBit = 1 << 16;
constexpr int kOfOutputBit = 1 << 17;

void PutForm(const TensorForm& form, std::string& out) {
  PutVarint(form.dtype, out);
  PutVarint(form.role | form.phase << kPhaseShift | (form.probe ? kProbeBit : 0) |
                (form.of_output ? kOfOutputBit : 0),
            out);
  PutVarint(form.shape.size(), out);
  for (const int64_t size : form.shape) PutVarint(size, out);
}

TensorForm ReadForm(ByteReader& in) {
  const auto dtype = static_cast<int>(in.Varint());
  const uint64_t bits = in.Varint();
  TensorForm form{.dtype = dtype,
                  .role = static_cast<uint8_t>(bits),
                  .phase = static_cast<uint8_t>(bits >> kPhaseShift),
                  .probe = (bits & kProbeBit) != 0,
                  .of_output = (bits & kOfOutputBit) != 0};
  form.shape.resize(ReadSize(in));
  for (int64_t& size : form.shape) size = in.Varint();
  return form;
}

}  // namespace

TensorForm TensorForm::Of(const v1::TensorRecord& record) {
  const auto& shape = record.tensor().shape();
  return {record.tensor().dtype(), record.role(),  {shape.begin(), shape.end()},
          record.phase(),          record.probe(), record.of_output()};
}

void TensorMoments::Add(const TensorEntry& entry) {
  TensorSummary moments;
  for (const auto count : kCounts) moments.*count = entry.summary.*count;
  for (const auto moment : kMoments) moments.*moment = entry.summary.*moment;
  summary.Merge(moments);
}

void TensorMoments::Encode(std::string& out) const { PutMoments(summary, out); }

TensorMoments TensorMoments::Decode(ByteReader& in) { return {ReadMoments(in)}; }

void TensorTotal::Add(const TensorSummary& more, int64_t step, const TensorForm& its_form) {
  summary.Merge(more);
  if (step < form_step) return;
  form_step = step;
  form = its_form;
}

void TensorTotal::Encode(std::string& out) const {
  std::string histogram;
  PutHistogram(summary.histogram, histogram);
  PutMoments(summary, out);
  PutBlock(histogram, out);
  PutSigned(form_step, out);
  PutForm(form, out);
}

TensorTotal TensorTotal::Decode(ByteReader& in) {
  TensorTotal total{.summary = ReadMoments(in)};
  std::string scratch;
  ByteReader histogram(ReadBlock(in, scratch));
  total.summary.histogram = ReadHistogram(histogram);
  if (!histogram.ok()) in.Fail();
  total.form_step = in.Signed();
  total.form = ReadForm(in);
  return total;
}

absl::Status TensorKind::Check(v1::TensorRecord& record) {
  if (!v1::TensorRole_IsValid(record.role())) {
    return absl::InvalidArgumentError(absl::StrCat("unknown role ", record.role()));
  }
  if (!v1::Phase_IsValid(record.phase())) {
    return absl::InvalidArgumentError(absl::StrCat("unknown phase ", record.phase()));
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

absl::StatusOr<TensorEntry> TensorKind::FromMessage(const Stamp& stamp,
                                                    const v1::TensorRecord& record) {
  absl::StatusOr<TensorSummary> summary = FromProto(record.summary());
  if (!summary.ok()) return Damaged("a tensor summary of the journal");
  return TensorEntry{stamp,
                     TensorForm::Of(record),
                     record.order(),
                     record.microbatch(),
                     record.loss_scale(),
                     record.step_skipped(),
                     *std::move(summary)};
}

void TensorKind::ToMessage(const TensorEntry& entry, v1::TensorRecord& record) {
  record.set_step(entry.step);
  if (entry.epoch != kNoEpoch) record.set_epoch(entry.epoch);
  record.set_time_ms(entry.time_ms);
  record.set_order(entry.order);
  record.set_role(static_cast<v1::TensorRole>(entry.form.role));
  record.set_phase(static_cast<v1::Phase>(entry.form.phase));
  record.set_probe(entry.form.probe);
  record.set_of_output(entry.form.of_output);
  record.set_microbatch(entry.microbatch);
  record.set_loss_scale(entry.loss_scale);
  record.set_step_skipped(entry.step_skipped);
  record.mutable_tensor()->set_dtype(static_cast<v1::DType>(entry.form.dtype));
  record.mutable_tensor()->mutable_shape()->Add(entry.form.shape.begin(), entry.form.shape.end());
  ToProto(entry.summary, *record.mutable_summary());
}

std::string TensorKind::EncodeChunk(std::span<const TensorEntry> entries) {
  std::string rows;
  std::string histograms;
  PutVarint(entries.size(), rows);
  for (const TensorEntry& entry : entries) {
    for (const int64_t n : {entry.step, entry.time_ms, entry.epoch, entry.batch})
      PutSigned(n, rows);
    PutForm(entry.form, rows);
    PutVarint(entry.order, rows);
    PutVarint(entry.microbatch, rows);
    PutFixed(entry.loss_scale, rows);
    PutVarint(entry.step_skipped ? 1 : 0, rows);
    PutMoments(entry.summary, rows);
    PutHistogram(entry.summary.histogram, histograms);
  }
  std::string out;
  PutBlock(rows, out);
  PutBlock(histograms, out);
  return out;
}

absl::StatusOr<std::vector<TensorEntry>> TensorKind::DecodeChunk(std::string_view bytes,
                                                                 Detail detail) {
  ByteReader in(bytes);
  std::string scratch;
  ByteReader rows(ReadBlock(in, scratch));
  std::vector<TensorEntry> entries;
  for (size_t left = ReadSize(rows); left > 0 && rows.ok(); --left) {
    TensorEntry& entry = entries.emplace_back();
    for (int64_t* n : {&entry.step, &entry.time_ms, &entry.epoch, &entry.batch}) *n = rows.Signed();
    entry.form = ReadForm(rows);
    entry.order = rows.Varint();
    entry.microbatch = rows.Varint();
    entry.loss_scale = rows.Fixed<double>();
    entry.step_skipped = rows.Varint() != 0;
    entry.summary = ReadMoments(rows);
  }
  ByteReader histograms(detail == Detail::kAll ? ReadBlock(in, scratch) : "");
  if (detail == Detail::kAll) {
    for (TensorEntry& entry : entries) entry.summary.histogram = ReadHistogram(histograms);
  }
  if (!in.ok() || !rows.ok() || !histograms.ok()) return Damaged("a chunk of tensor summaries");
  return entries;
}

}  // namespace outfeed
