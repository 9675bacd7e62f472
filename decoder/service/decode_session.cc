#include "decoder/service/decode_session.h"

#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "decoder/service/format.h"
#include "decoder/service/limits.h"
#include "status/macros.h"

namespace outfeed::ctc {

absl::Status DecodeSession::Open(const v1::DecodeStreamRequest& request) {
  if (request.options().rescore()) {
    return absl::InvalidArgumentError(
        "a stream keeps no frames, so it cannot rescore; use Decode, or Score afterwards");
  }
  OUTFEED_ASSIGN_OR_RETURN(kind_, ResolveKind(service_.models(), request.format()));
  format_ = request.format();
  options_ = request.options();
  return absl::OkStatus();
}

absl::Status DecodeSession::Prepare(int64_t classes) {
  if (plan_.has_value()) {
    if (classes == plan_->format().classes()) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrFormat("the emissions from frame %d have %d classes, but the earlier ones had %d",
                        frames_, classes, plan_->format().classes()));
  }
  OUTFEED_ASSIGN_OR_RETURN(Format format, Format::Create(service_.models(), format_, classes));
  OUTFEED_ASSIGN_OR_RETURN(plan_, DecodePlan::Create(std::move(format), options_));
  search_ = plan_->NewSearch();
  return absl::OkStatus();
}

absl::Status DecodeSession::Push(const v1::DecodeStreamRequest& request,
                                 const WorkContext& context) {
  if (!kind_.has_value()) {
    OUTFEED_RETURN_IF_ERROR(Open(request));
  } else if (request.has_format() || request.has_options()) {
    return absl::InvalidArgumentError(
        "format and options belong in a stream's first request; leave them out of the others");
  }
  if (!request.has_emissions()) return absl::OkStatus();

  OUTFEED_ASSIGN_OR_RETURN(const TensorView view, ViewOfEmissions(request.emissions()));
  OUTFEED_ASSIGN_OR_RETURN(const Emissions emissions, Emissions::Create(view, *kind_));
  OUTFEED_RETURN_IF_ERROR(Prepare(emissions.classes()));
  const int64_t total = frames_ + emissions.frames();
  OUTFEED_RETURN_IF_ERROR(kFramesLimit.Check(total));
  OUTFEED_RETURN_IF_ERROR(plan_->CheckSize(emissions.frames(), total));
  return FeedFrames(*search_, emissions, context.cancelled, std::exchange(frames_, total));
}

v1::DecodeStreamResponse DecodeSession::Partial() const {
  v1::DecodeStreamResponse response;
  response.set_frames(frames_);
  if (search_ == nullptr) {
    response.add_hypotheses();
    return response;
  }
  const std::vector<Path> paths = search_->Partial();
  plan_->format().ToProto(paths, *response.mutable_hypotheses());
  response.set_stable_labels(search_->CountStableLabels());
  if (const Vocabulary* vocabulary = plan_->format().vocabulary(); vocabulary && !paths.empty()) {
    response.set_stable_text(
        vocabulary->StableText(std::span(paths[0].labels).first(response.stable_labels())));
  }
  return response;
}

v1::DecodeStreamResponse DecodeSession::Finish() const {
  v1::DecodeStreamResponse response;
  response.set_frames(frames_);
  response.set_final(true);
  if (search_ == nullptr) {
    response.add_hypotheses();
    return response;
  }
  plan_->format().ToProto(search_->Finish(plan_->top_paths()), *response.mutable_hypotheses());
  if (!response.hypotheses().empty()) {
    response.set_stable_labels(response.hypotheses(0).labels_size());
    response.set_stable_text(response.hypotheses(0).text());
  }
  return response;
}

}  // namespace outfeed::ctc
