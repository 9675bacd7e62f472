#include "client/cpp/logging/run.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/decoding/requests.h"
#include "client/cpp/logging/open_run.h"
#include "client/cpp/logging/run_writer.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"
#include "tensor/padding.h"
#include "tensor/summarize.h"

namespace outfeed {
namespace {

// A batch may have 256 MiB. Larger input is split into records, which the server joins by step.
constexpr size_t kMaxEvaluationBytes = 128 << 20;

// Runs one logging call, whose failure is only a warning and a gap of the size `record`.
void Record(RunWriter& writer, std::string_view name, Tally record,
            absl::FunctionRef<absl::Status()> add) {
  absl::Status status = CheckSeriesName(name);
  if (status.ok()) status = add();
  if (!status.ok()) writer.queue().Refuse(name, record, status.message());
  writer.OnLogged();
}

template <typename Options, typename Message>
void SetEpochAndTime(const Options& options, Warner& warner, Message& record) {
  if (options.epoch.value_or(0) < 0) warner.Once("epoch", "a negative epoch is left out");
  if (options.epoch >= 0) record.set_epoch(*options.epoch);
  record.set_time_ms(absl::ToUnixMillis(options.time.value_or(absl::Now())));
}

template <typename Options>
v1::RowMask MaskMessage(const Options& options) {
  v1::RowMask mask;
  if (options.valid_rows) mask.set_valid_rows(*options.valid_rows);
  for (const bool flag : options.mask) mask.add_flags(flag);
  return mask;
}

absl::Status AddTensor(RunWriter& writer, std::string_view name, const TensorView& tensor,
                       const TensorOptions& options) {
  v1::TensorRecord record;
  SetEpochAndTime(options, writer.warner(), record);
  record.set_role(static_cast<v1::TensorRole>(options.role));
  record.set_microbatch(options.microbatch);
  record.set_loss_scale(options.loss_scale);
  record.set_step_skipped(options.step_skipped);
  v1::RowMask mask_message = MaskMessage(options);
  OUTFEED_ASSIGN_OR_RETURN(const RowMask mask, FromProto(mask_message));

  const size_t bytes = tensor.bytes().size();
  const bool has_room = writer.budget().HasRoomForRawTensor(bytes);
  bool whole = has_room && bytes <= writer.settings().max_raw_tensor_bytes;
  TensorSummary summary;
  if (!whole) {
    OUTFEED_ASSIGN_OR_RETURN(summary, Summarize(tensor, mask));
    whole = has_room && bytes <= kLargestOffenderBytes && !options.step_skipped &&
            writer.offenders().IsNew(name, summary);
  }
  if (whole) {
    if (!mask.keeps_all()) {
      OUTFEED_RETURN_IF_ERROR(RealRowBytes(tensor, mask).status());
      *record.mutable_mask() = std::move(mask_message);
    }
    ToProto(tensor, *record.mutable_tensor());
  } else {
    ToProto(summary, *record.mutable_summary());
    record.mutable_tensor()->set_dtype(static_cast<v1::DType>(tensor.dtype()));
    record.mutable_tensor()->mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  }
  writer.queue().AddTensor(name, options.step, std::move(record));
  return absl::OkStatus();
}

// For each row, its index in `references`, or -1 for padding that has none.
absl::StatusOr<std::vector<int64_t>> MatchReferences(size_t references, int64_t rows,
                                                     const RowMask& mask) {
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<RowRange> ranges, mask.RealRows(rows));
  const bool one_for_each_row = std::cmp_equal(references, rows);
  size_t real_rows = 0;
  for (const RowRange& range : ranges) real_rows += range.end - range.begin;
  if (!one_for_each_row && references != real_rows) {
    return absl::InvalidArgumentError(absl::StrCat("there are ", references, " references for ",
                                                   rows, " rows, of which ", real_rows,
                                                   " are real"));
  }
  std::vector<int64_t> indexes(real_rows == 0 ? 0 : rows, -1);
  int64_t next = 0;
  for (const RowRange& range : ranges) {
    for (int64_t row = range.begin; row < range.end; ++row) {
      indexes[row] = one_for_each_row ? row : next++;
    }
  }
  return indexes;
}

absl::Status AddCtc(RunWriter& writer, std::string_view name, const TensorView& emissions,
                    const std::vector<Transcript>& references, const EmissionFormat& format,
                    const CtcOptions& options) {
  if (format.model.empty() && (format.kind == v1::EMISSION_KIND_UNSPECIFIED || !format.blank)) {
    return absl::InvalidArgumentError("the format needs a kind and a blank, or else a model");
  }
  OUTFEED_ASSIGN_OR_RETURN(const int64_t all_rows, CountRows(emissions, options.layout));
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<int64_t> indexes,
                           MatchReferences(references.size(), all_rows, options.layout.mask));
  const auto rows = static_cast<int64_t>(indexes.size());
  if (rows == 0) return absl::OkStatus();
  const size_t row_bytes = std::max<size_t>(emissions.bytes().size() / rows, 1);
  if (row_bytes > kMaxEvaluationBytes) {
    return absl::InvalidArgumentError(absl::StrCat("each row of its emissions has ", row_bytes,
                                                   " bytes, and may have ", kMaxEvaluationBytes));
  }
  const auto record_rows = static_cast<int64_t>(kMaxEvaluationBytes / row_bytes);
  std::optional<int64_t> step = options.step;
  for (int64_t begin = 0; begin < rows; begin += record_rows) {
    const RowRange range = {begin, std::min(rows, begin + record_rows)};
    v1::EvaluationRecord record;
    SetEpochAndTime(options, writer.warner(), record);
    v1::CtcEvaluation& ctc = *record.mutable_ctc();
    OUTFEED_RETURN_IF_ERROR(SetSettings(format, options.decoding, ctc));
    for (int64_t row = range.begin; row < range.end; ++row) {
      if (indexes[row] < 0) continue;
      OUTFEED_RETURN_IF_ERROR(ToProto(references[indexes[row]], *ctc.add_references()));
    }
    if (ctc.references().empty()) continue;
    OUTFEED_RETURN_IF_ERROR(ToProto(emissions, options.layout, range, *ctc.mutable_batch()));
    step = writer.queue().AddEvaluation(name, step, std::move(record));
  }
  return absl::OkStatus();
}

absl::Status AddPredictions(RunWriter& writer, std::string_view name,
                            absl::Span<const double> scores, const std::vector<bool>& labels,
                            const PredictionOptions& options) {
  if (scores.size() != labels.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", scores.size(), " scores but ", labels.size(), " labels"));
  }
  OUTFEED_ASSIGN_OR_RETURN(const RowMask mask, FromProto(MaskMessage(options)));
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<RowRange> ranges, mask.RealRows(std::ssize(scores)));
  std::optional<int64_t> step = options.step;
  v1::EvaluationRecord record;
  const auto send = [&] {
    SetEpochAndTime(options, writer.warner(), record);
    step = writer.queue().AddEvaluation(name, step, std::exchange(record, {}));
  };
  for (const RowRange& range : ranges) {
    for (int64_t row = range.begin; row < range.end; ++row) {
      v1::Predictions& predictions = *record.mutable_predictions();
      predictions.add_scores(scores[row]);
      predictions.add_labels(labels[row]);
      if (predictions.scores_size() * sizeof(double) >= kMaxEvaluationBytes) send();
    }
  }
  if (record.has_predictions()) send();
  return absl::OkStatus();
}

void AddConfig(RunWriter& writer, const Json::Members& config,
               const std::vector<std::string>& tags) {
  writer.queue().AddConfig(config, tags);
  writer.OnLogged();
}

}  // namespace

absl::StatusOr<Run> Run::Open(std::string_view name, const RunOptions& options) {
  OUTFEED_ASSIGN_OR_RETURN(WriterSettings settings, WriterSettings::Resolve(name, options));
  OUTFEED_ASSIGN_OR_RETURN(std::shared_ptr<OpenRun> open, OpenRun::Create(std::move(settings)));
  AddConfig(open->writer(), options.config, options.tags);
  return Run(std::move(open));
}

Run::Run(std::shared_ptr<OpenRun> open)
    : open_(std::move(open)), uncaught_exceptions_(std::uncaught_exceptions()) {}

Run::Run(Run&& other) noexcept : Run(std::move(other.open_)) {}

Run& Run::operator=(Run&& other) noexcept {
  if (this == &other) return *this;
  if (open_ != nullptr) {
    open_->Close(ExceptionAtHand(), absl::Now() + open_->ImplicitCloseTimeout()).IgnoreError();
  }
  open_ = std::move(other.open_);
  return *this;
}

Run::~Run() {
  if (open_ != nullptr) open_->Release(ExceptionAtHand());
}

std::optional<std::string> Run::ExceptionAtHand() const {
  if (std::uncaught_exceptions() > uncaught_exceptions_) return "an exception ended the run";
  return open_->CaughtException();
}

void Run::Log(absl::Span<const Scalar> values, const LogOptions& options) {
  RunWriter& writer = open_->writer();
  writer.queue().AddRow({values.data(), values.size()}, options);
  writer.OnLogged();
}

void Run::LogTensor(std::string_view name, const TensorView& tensor, const TensorOptions& options) {
  RunWriter& writer = open_->writer();
  Record(writer, name, {.tensors = 1}, [&] { return AddTensor(writer, name, tensor, options); });
}

void Run::LogTensor(std::string_view name, DType dtype, std::span<const std::byte> bytes,
                    absl::Span<const int64_t> shape, const TensorOptions& options) {
  RunWriter& writer = open_->writer();
  Record(writer, name, {.tensors = 1}, [&]() -> absl::Status {
    OUTFEED_RETURN_IF_ERROR(DTypeFromNumber(static_cast<int>(dtype)).status());
    OUTFEED_ASSIGN_OR_RETURN(const TensorView tensor,
                             TensorView::Create(dtype, {shape.data(), shape.size()}, bytes));
    return AddTensor(writer, name, tensor, options);
  });
}

void Run::LogCtc(std::string_view name, const TensorView& emissions,
                 const std::vector<Transcript>& references, const EmissionFormat& format,
                 const CtcOptions& options) {
  RunWriter& writer = open_->writer();
  Record(writer, name, {.evaluations = 1},
         [&] { return AddCtc(writer, name, emissions, references, format, options); });
}

void Run::LogPredictions(std::string_view name, absl::Span<const double> scores,
                         const std::vector<bool>& labels, const PredictionOptions& options) {
  RunWriter& writer = open_->writer();
  Record(writer, name, {.evaluations = 1},
         [&] { return AddPredictions(writer, name, scores, labels, options); });
}

void Run::UpdateConfig(const Json::Members& config) { AddConfig(open_->writer(), config, {}); }

void Run::SetRules(const std::vector<Json>& rules, const std::vector<std::string>& loss_names) {
  const Json losses = Json::Array({loss_names.begin(), loss_names.end()});
  RunWriter& writer = open_->writer();
  writer.queue().SetRules(
      Json::Object({{"rules", Json::Array(rules)}, {"loss_names", losses}}).text());
  writer.OnLogged();
}

bool Run::should_stop() const { return open_->ShouldStop(); }

std::string Run::stop_reason() const { return open_->writer().stop().reason(); }

uint32_t Run::rank() const { return open_->writer().settings().writer.rank(); }

uint32_t Run::world_size() const { return open_->writer().settings().writer.world_size(); }

absl::Status Run::Flush(absl::Duration timeout) {
  return open_->writer().Flush(absl::Now() + timeout);
}

absl::Status Run::Close(std::optional<absl::Duration> timeout) {
  return open_->Close(ExceptionAtHand(),
                      absl::Now() + timeout.value_or(open_->writer().settings().close_timeout));
}

absl::Status Run::Fail(std::string_view message, std::optional<absl::Duration> timeout) {
  return open_->Close(std::string(message),
                      absl::Now() + timeout.value_or(open_->writer().settings().close_timeout));
}

}  // namespace outfeed
