#include "decoder/service/format.h"

#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "decoder/service/limits.h"
#include "decoder/service/settings.h"
#include "decoder/text/speller.h"
#include "formats/text/quote.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

// Null if the format names none.
absl::StatusOr<const Model*> ModelOf(const ModelSet& models, const v1::EmissionFormat& message) {
  if (message.model().empty()) return nullptr;
  return models.Find(message.model());
}

const v1::ModelInfo& InfoOf(const Model* model) {
  return model == nullptr ? v1::ModelInfo::default_instance() : model->info;
}

absl::StatusOr<int32_t> FromStart(int32_t blank, int32_t classes) {
  if (blank < -classes || blank >= classes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("blank is %d, but the emissions have %d classes; pass one from %d to %d",
                        blank, classes, -classes, classes - 1));
  }
  return blank < 0 ? blank + classes : blank;
}

}  // namespace

absl::StatusOr<EmissionKind> ResolveKind(const ModelSet& models,
                                         const v1::EmissionFormat& message) {
  OUTFEED_ASSIGN_OR_RETURN(const Model* model, ModelOf(models, message));
  const v1::ModelInfo& info = InfoOf(model);
  const v1::EmissionKind kind =
      message.kind() == v1::EMISSION_KIND_UNSPECIFIED ? info.kind() : message.kind();
  if (kind == v1::EMISSION_KIND_UNSPECIFIED || !v1::EmissionKind_IsValid(kind)) {
    return absl::InvalidArgumentError(
        R"(the kind of the emissions is not given; pass kind="logits", "log_probs" or "probs", )"
        "or a model that has one");
  }
  if (!message.has_blank() && !info.has_blank()) {
    return absl::InvalidArgumentError(
        "the blank is not given; pass its class as blank (-1 is the last), or a model that has "
        "one");
  }
  return static_cast<EmissionKind>(kind);
}

absl::StatusOr<Format> Format::Create(const ModelSet& models, const v1::EmissionFormat& message,
                                      int64_t classes) {
  OUTFEED_RETURN_IF_ERROR(kClassesLimit.Check(classes));
  Format format;
  format.classes_ = static_cast<int32_t>(classes);
  OUTFEED_ASSIGN_OR_RETURN(format.model_, ModelOf(models, message));
  const v1::ModelInfo& info = InfoOf(format.model_);
  OUTFEED_ASSIGN_OR_RETURN(
      format.blank_, FromStart(info.has_blank() ? info.blank() : message.blank(), format.classes_));
  if (message.has_blank() && FromStart(message.blank(), classes).value_or(-1) != format.blank_) {
    return absl::InvalidArgumentError(
        absl::StrFormat("blank is %d, but that of model %s is %d; leave it out", message.blank(),
                        Quoted(info.name()), info.blank()));
  }
  if (info.has_vocabulary() && !message.vocabulary().tokens().empty()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "model %s has a vocabulary of its own; leave the request's out", Quoted(info.name())));
  }
  OUTFEED_RETURN_IF_ERROR(
      format.ChooseVocabulary(info.has_vocabulary() ? info.vocabulary() : message.vocabulary()));
  return format;
}

absl::Status Format::ChooseVocabulary(const v1::Vocabulary& given) {
  const int count = given.tokens_size();
  if (count == 0) return absl::OkStatus();
  if (count != classes_ && !(count == blank_ && count == classes_ - 1)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the vocabulary has %d tokens, but the emissions have %d classes; give one for each, with "
        "any text for the blank (class %d)",
        count, classes_, blank_));
  }
  if (model_ != nullptr) {
    for (const std::shared_ptr<const Vocabulary>& ready : model_->vocabularies) {
      if (ready->size() == classes_ && ready->blank() == blank_) vocabulary_ = ready;
    }
    if (vocabulary_ != nullptr) return absl::OkStatus();
  }
  std::vector<std::string> tokens(given.tokens().begin(), given.tokens().end());
  tokens.resize(classes_);
  OUTFEED_ASSIGN_OR_RETURN(const VocabularyStyle style, FromProto(given.style()));
  OUTFEED_ASSIGN_OR_RETURN(Vocabulary made, Vocabulary::Create(std::move(tokens), blank_, style));
  vocabulary_ = std::make_shared<const Vocabulary>(std::move(made));
  return absl::OkStatus();
}

absl::Status Format::Check(const v1::Transcript& transcript) const {
  if (!transcript.text().empty() && !transcript.labels().empty()) {
    return absl::InvalidArgumentError("the transcript has both text and labels; give only one");
  }
  if (!transcript.text().empty() && vocabulary_ == nullptr) {
    return absl::InvalidArgumentError(
        "the transcript is text, which needs a vocabulary; pass one, or give labels");
  }
  for (int i = 0; i < transcript.labels_size(); ++i) {
    const int32_t label = transcript.labels(i);
    if (label == blank_) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "labels[%d] is %d, the blank; leave blanks and padding out of a transcript", i, label));
    }
    if (label < 0 || label >= classes_) {
      return absl::InvalidArgumentError(
          absl::StrFormat("labels[%d] is %d, but the classes are 0 to %d", i, label, classes_ - 1));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int32_t>> Format::LabelsOf(const v1::Transcript& transcript) const {
  OUTFEED_RETURN_IF_ERROR(Check(transcript));
  OUTFEED_RETURN_IF_ERROR(
      kTranscriptLimit.Check(transcript.text().size() + transcript.labels_size()));
  if (!transcript.text().empty()) return Speller(*vocabulary_).Spell(transcript.text());
  return std::vector<int32_t>(transcript.labels().begin(), transcript.labels().end());
}

void Format::ToProto(const Path& path, v1::Hypothesis& hypothesis) const {
  hypothesis.mutable_labels()->Add(path.labels.begin(), path.labels.end());
  hypothesis.set_log_prob(path.log_prob);
  hypothesis.set_score(path.score);
  hypothesis.mutable_tokens()->Reserve(path.labels.size());
  for (size_t i = 0; i < path.labels.size(); ++i) {
    const TokenSpan& span = path.spans[i];
    v1::Token& token = *hypothesis.add_tokens();
    token.set_label(path.labels[i]);
    if (vocabulary_ != nullptr) token.set_text(vocabulary_->token(path.labels[i]));
    token.set_start_frame(span.start);
    token.set_end_frame(span.end);
    token.set_peak_frame(span.peak);
    token.set_confidence(std::exp(double{span.peak_log_prob}));
  }
  if (vocabulary_ == nullptr) return;
  hypothesis.set_text(vocabulary_->Text(path.labels));
  for (TimedWord& timed : vocabulary_->Words(path)) {
    v1::Word& word = *hypothesis.add_words();
    word.set_text(std::move(timed.text));
    word.set_start_frame(timed.start);
    word.set_end_frame(timed.end);
    word.set_confidence(timed.confidence);
  }
}

void Format::ToProto(std::span<const Path> paths,
                     google::protobuf::RepeatedPtrField<v1::Hypothesis>& hypotheses) const {
  for (const Path& path : paths) ToProto(path, *hypotheses.Add());
}

absl::StatusOr<Input> Input::Create(const ModelSet& models, const v1::Tensor& tensor,
                                    const v1::EmissionFormat& format) {
  OUTFEED_ASSIGN_OR_RETURN(const EmissionKind kind, ResolveKind(models, format));
  OUTFEED_ASSIGN_OR_RETURN(const TensorView view, ViewOfEmissions(tensor));
  OUTFEED_ASSIGN_OR_RETURN(const Emissions emissions, Emissions::Create(view, kind));
  OUTFEED_RETURN_IF_ERROR(kFramesLimit.Check(emissions.frames()));
  OUTFEED_ASSIGN_OR_RETURN(Format resolved, Format::Create(models, format, emissions.classes()));
  return Input{emissions, std::move(resolved)};
}

absl::StatusOr<TensorView> ViewOfEmissions(const v1::Tensor& tensor) {
  if (tensor.shape().empty()) {
    return absl::InvalidArgumentError("the emissions are missing, or have no shape");
  }
  // A request written by hand has no dtype, and with no frames it has no values either.
  if (tensor.dtype() == v1::D_TYPE_UNSPECIFIED && tensor.data().empty() &&
      tensor.values().empty()) {
    return TensorView::Create(
        DType::kFloat64, {tensor.shape().data(), static_cast<size_t>(tensor.shape_size())}, {});
  }
  absl::StatusOr<TensorView> view = ViewOf(tensor);
  if (view.ok()) return view;
  return absl::InvalidArgumentError(absl::StrCat("emissions: ", view.status().message()));
}

}  // namespace outfeed::ctc
