#include "decoder/service/decode_plan.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "decoder/alignment.h"
#include "decoder/language/hotwords.h"
#include "decoder/service/limits.h"
#include "decoder/service/settings.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

absl::Status CheckPositive(std::string_view name, int32_t value) {
  if (value >= 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is %d, but must be 1 or more", name, value));
}

absl::StatusOr<Hotwords> HotwordsOf(const v1::DecodeOptions& options,
                                    const Vocabulary& vocabulary) {
  if (options.hotwords().empty()) return Hotwords();
  std::vector<Hotword> hotwords;
  size_t bytes = 0;
  for (const auto& [text, weight] : options.hotwords()) bytes += text.size();
  OUTFEED_RETURN_IF_ERROR(kHotwordBytesLimit.Check(bytes));
  for (const auto& [text, weight] : options.hotwords()) {
    OUTFEED_RETURN_IF_ERROR(CheckScore("the weight of hotword " + Quoted(text), weight));
    hotwords.push_back({text, weight});
  }
  // A map's order varies, and sums of weights would round differently with it.
  std::ranges::sort(hotwords, {}, &Hotword::text);
  return Hotwords::Create(hotwords, vocabulary);
}

}  // namespace

absl::StatusOr<DecodePlan> DecodePlan::Create(Format format, const v1::DecodeOptions& options) {
  DecodePlan plan(std::move(format));
  if (!v1::DecodeMethod_IsValid(options.method())) {
    return absl::InvalidArgumentError(
        R"(the method is unknown; pass "beam", "greedy" or "tensorflow")");
  }
  if (options.method() != v1::DECODE_METHOD_UNSPECIFIED) plan.method_ = options.method();
  if (options.has_beam_width()) plan.beam_width_ = options.beam_width();
  if (options.has_top_paths()) plan.top_paths_ = options.top_paths();
  OUTFEED_RETURN_IF_ERROR(CheckPositive("beam_width", plan.beam_width_));
  OUTFEED_RETURN_IF_ERROR(CheckPositive("top_paths", plan.top_paths_));
  OUTFEED_RETURN_IF_ERROR(kBeamWidthLimit.Check(plan.beam_width_));
  if (plan.method_ == v1::DECODE_METHOD_GREEDY) plan.beam_width_ = 1;
  plan.top_paths_ = std::min(plan.top_paths_, plan.beam_width_);
  plan.rescore_ = options.rescore();

  if (plan.method_ == v1::DECODE_METHOD_BEAM) {
    OUTFEED_RETURN_IF_ERROR(plan.PrepareBeamSearch(options));
  } else if (!options.hotwords().empty() || options.weights().ByteSizeLong() > 0 ||
             options.pruning().ByteSizeLong() > 0) {
    return absl::InvalidArgumentError(
        R"(hotwords, weights and pruning need method="beam"; use that, or leave them out)");
  }
  return plan;
}

absl::Status DecodePlan::PrepareBeamSearch(const v1::DecodeOptions& options) {
  const Model* model = format_.model();
  const Language* language = model != nullptr && model->language ? &*model->language : nullptr;
  OUTFEED_ASSIGN_OR_RETURN(
      pruning_, Override(model == nullptr ? Pruning() : model->pruning, options.pruning()));
  OUTFEED_ASSIGN_OR_RETURN(
      const LanguageWeights weights,
      Override(model == nullptr ? LanguageWeights() : model->weights, options.weights()));
  const bool has_ngrams = language != nullptr && language->ngrams() != nullptr;
  if (!has_ngrams &&
      (options.weights().lm_weight() != 0 || options.weights().unknown_word_score() != 0)) {
    return absl::InvalidArgumentError(
        "lm_weight and unknown_word_score need a language model; name a model that has one");
  }
  pruning_.recombine = has_ngrams && top_paths_ == 1 && std::isfinite(pruning_.beam_threshold);
  if (language == nullptr && options.hotwords().empty() && weights.word_score == 0) {
    return absl::OkStatus();
  }
  if (format_.vocabulary() == nullptr) {
    return absl::InvalidArgumentError(
        "hotwords and word_score need a vocabulary; pass one, or a model that has one");
  }
  OUTFEED_ASSIGN_OR_RETURN(Hotwords hotwords, HotwordsOf(options, *format_.vocabulary()));
  scorer_ =
      std::make_unique<TextScorer>(*format_.vocabulary(), language, weights, std::move(hotwords));
  return absl::OkStatus();
}

absl::Status DecodePlan::CheckSize(int64_t searched_frames, int64_t result_frames) const {
  OUTFEED_RETURN_IF_ERROR(
      kSearchLimit.Check(static_cast<double>(searched_frames) * format_.classes() * beam_width_));
  return kResultLimit.Check(format_.FrameWeight() * result_frames * top_paths_);
}

std::unique_ptr<Search> DecodePlan::NewSearch() const {
  if (method_ == v1::DECODE_METHOD_GREEDY) return NewGreedySearch(format_.blank());
  if (method_ == v1::DECODE_METHOD_TENSORFLOW) {
    return NewTensorFlowSearch(format_.blank(), beam_width_);
  }
  return NewBeamSearch(format_.blank(), beam_width_, pruning_, scorer_.get());
}

absl::StatusOr<std::vector<Path>> DecodePlan::Run(const Emissions& emissions,
                                                  const CancelCheck& cancelled) const {
  const std::unique_ptr<Search> search = NewSearch();
  OUTFEED_RETURN_IF_ERROR(FeedFrames(*search, emissions, cancelled));
  std::vector<Path> paths = search->Finish(top_paths_);
  if (rescore_) {
    double labels = 0;
    for (const Path& path : paths) labels += path.labels.size();
    OUTFEED_RETURN_IF_ERROR(kAlignmentLimit.Check(labels * emissions.frames()));
    OUTFEED_RETURN_IF_ERROR(Rescore(emissions, format_.blank(), paths, cancelled));
  }
  return paths;
}

absl::Status FeedFrames(Search& search, const Emissions& emissions, const CancelCheck& cancelled,
                        int64_t first_number) {
  const CancelCheck must_stop = [&] {
    return search.CountNodes() > kSearchNodesLimit.most || (cancelled && cancelled());
  };
  absl::Status status = ForEachFrame(
      emissions, must_stop, [&](const Frame& frame) { search.Step(frame); }, first_number);
  if (absl::IsCancelled(status))
    OUTFEED_RETURN_IF_ERROR(kSearchNodesLimit.Check(search.CountNodes()));
  return status;
}

}  // namespace outfeed::ctc
