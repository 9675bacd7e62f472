#include "client/cpp/decoding/requests.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed {
namespace {

absl::Status CheckText(std::string_view what, std::string_view text) {
  if (IsUtf8(text)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(what, " ", Quoted(text), " is not UTF-8 text"));
}

void CopyRows(const TensorView& batch, bool time_major, RowRange rows, v1::Tensor& tensor) {
  const int axis = time_major ? 1 : 0;
  tensor.set_dtype(static_cast<v1::DType>(batch.dtype()));
  tensor.mutable_shape()->Assign(batch.shape().begin(), batch.shape().end());
  tensor.set_shape(axis, rows.end - rows.begin);
  if (batch.bytes().empty()) return;
  // The chosen rows lie together within each frame, or within the whole batch.
  const std::string_view bytes(reinterpret_cast<const char*>(batch.bytes().data()),
                               batch.bytes().size());
  const size_t stride = time_major ? bytes.size() / batch.shape()[0] : bytes.size();
  const size_t row_bytes = stride / batch.shape()[axis];
  std::string& data = *tensor.mutable_data();
  data.reserve(bytes.size() / batch.shape()[axis] * (rows.end - rows.begin));
  for (size_t start = 0; start < bytes.size(); start += stride) {
    data += bytes.substr(start + rows.begin * row_bytes, (rows.end - rows.begin) * row_bytes);
  }
}

}  // namespace

absl::Status ToProto(const EmissionFormat& format, v1::EmissionFormat& message) {
  OUTFEED_RETURN_IF_ERROR(CheckText("the model's name", format.model));
  message.set_model(format.model);
  message.set_kind(format.kind);
  if (format.blank) message.set_blank(*format.blank);
  for (const std::string& token : format.vocabulary) {
    OUTFEED_RETURN_IF_ERROR(CheckText("the token", token));
    message.mutable_vocabulary()->add_tokens(token);
  }
  if (format.vocabulary_style != v1::VOCABULARY_STYLE_UNSPECIFIED) {
    message.mutable_vocabulary()->set_style(format.vocabulary_style);
  }
  return absl::OkStatus();
}

absl::Status ToProto(const DecodeOptions& options, v1::DecodeOptions& message) {
  message.set_method(options.method);
  message.set_rescore(options.rescore);
  if (options.beam_width) message.set_beam_width(*options.beam_width);
  if (options.top_paths) message.set_top_paths(*options.top_paths);
  for (const auto& [text, weight] : options.hotwords) {
    OUTFEED_RETURN_IF_ERROR(CheckText("the hotword", text));
    (*message.mutable_hotwords())[text] = weight;
  }
  if (const auto x = options.lm_weight) message.mutable_weights()->set_lm_weight(*x);
  if (const auto x = options.word_score) message.mutable_weights()->set_word_score(*x);
  if (const auto x = options.unknown_word_score)
    message.mutable_weights()->set_unknown_word_score(*x);
  if (const auto x = options.token_min_log_prob)
    message.mutable_pruning()->set_token_min_log_prob(*x);
  if (const auto x = options.beam_threshold) message.mutable_pruning()->set_beam_threshold(*x);
  if (const auto x = options.blank_skip_prob) message.mutable_pruning()->set_blank_skip_prob(*x);
  if (const auto x = options.settle_frames) message.mutable_pruning()->set_settle_frames(*x);
  return absl::OkStatus();
}

absl::Status ToProto(const Transcript& transcript, v1::Transcript& message) {
  if (const auto* labels = std::get_if<std::vector<int32_t>>(&transcript)) {
    message.mutable_labels()->Assign(labels->begin(), labels->end());
    return absl::OkStatus();
  }
  message.set_text(std::get<std::string>(transcript));
  return CheckText("the transcript", message.text());
}

absl::Status ToProto(const TensorView& batch, const BatchLayout& layout,
                     v1::EmissionBatch& message) {
  OUTFEED_ASSIGN_OR_RETURN(const int64_t rows, CountRows(batch, layout));
  return ToProto(batch, layout, {0, rows}, message);
}

absl::Status ToProto(const TensorView& batch, const BatchLayout& layout, RowRange rows,
                     v1::EmissionBatch& message) {
  OUTFEED_ASSIGN_OR_RETURN(const int64_t all_rows, CountRows(batch, layout));
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<RowRange> real, layout.mask.RealRows(all_rows));
  message.Clear();
  message.set_time_major(layout.time_major);
  CopyRows(batch, layout.time_major, rows, *message.mutable_emissions());
  if (!layout.lengths.empty()) {
    message.mutable_lengths()->Assign(layout.lengths.begin() + rows.begin,
                                      layout.lengths.begin() + rows.end);
  }
  if (layout.mask.keeps_all()) return absl::OkStatus();
  if (real.empty() || (real.size() == 1 && real[0].begin == 0)) {
    const int64_t end = real.empty() ? 0 : real[0].end;
    message.mutable_mask()->set_valid_rows(std::clamp(end, rows.begin, rows.end) - rows.begin);
    return absl::OkStatus();
  }
  auto& flags = *message.mutable_mask()->mutable_flags();
  flags.Resize(rows.end - rows.begin, false);
  for (const auto [begin, end] : real) {
    for (int64_t row = std::max(begin, rows.begin); row < std::min(end, rows.end); ++row) {
      flags[row - rows.begin] = true;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> CountRows(const TensorView& batch, const BatchLayout& layout) {
  if (batch.shape().size() != 3) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the batch has shape %s, but must be [%s, classes]", ShapeText(batch.shape()),
        layout.time_major ? "frames, rows" : "rows, frames"));
  }
  const int64_t rows = batch.shape()[layout.time_major ? 1 : 0];
  if (!layout.lengths.empty() && std::cmp_not_equal(layout.lengths.size(), rows)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "there are %d lengths, but the batch has %d rows", layout.lengths.size(), rows));
  }
  return rows;
}

TensorView FramesOf(const TensorView& emissions, int64_t begin, int64_t end) {
  const int64_t classes = emissions.shape()[1];
  const size_t frame_bytes = classes * ElementBytes(emissions.dtype());
  return *TensorView::Create(
      emissions.dtype(), {{end - begin, classes}},
      emissions.bytes().subspan(begin * frame_bytes, (end - begin) * frame_bytes));
}

}  // namespace outfeed
