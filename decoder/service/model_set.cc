#include "decoder/service/model_set.h"

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "decoder/language/arpa_file.h"
#include "decoder/language/lexicon_file.h"
#include "decoder/service/settings.h"
#include "decoder/text/vocabulary_file.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

using std::filesystem::path;

absl::Status CheckConfig(const v1::ModelConfig& config) {
  const bool has_ngrams = !config.language_model_file().empty();
  const bool has_lexicon = !config.lexicon_file().empty();
  std::string_view fault;
  if (config.name().empty()) {
    fault = "it needs a name";
  } else if (!v1::EmissionKind_IsValid(config.kind())) {
    fault = "its kind is not one of EmissionKind";
  } else if (!config.vocabulary_file().empty() && !config.vocabulary().empty()) {
    fault = "it has both vocabulary and vocabulary_file; give only one";
  } else if ((has_ngrams || has_lexicon) && config.vocabulary_file().empty() &&
             config.vocabulary().empty()) {
    fault = "a language model or a lexicon needs a vocabulary; give vocabulary_file";
  } else if (config.lexicon_from_language_model() && (has_lexicon || !has_ngrams)) {
    fault = "lexicon_from_language_model needs a language_model_file and no lexicon_file";
  }
  return fault.empty() ? absl::OkStatus() : absl::InvalidArgumentError(fault);
}

absl::Status LoadVocabularies(const v1::ModelConfig& config, const path& folder,
                              const TextEncoding& encoding, Model& model) {
  std::vector<std::string> tokens(config.vocabulary().begin(), config.vocabulary().end());
  if (!config.vocabulary_file().empty()) {
    OUTFEED_ASSIGN_OR_RETURN(tokens,
                             ReadVocabularyFile(folder / config.vocabulary_file(), encoding));
  }
  if (tokens.empty()) return absl::OkStatus();
  OUTFEED_ASSIGN_OR_RETURN(const VocabularyStyle style, FromProto(config.vocabulary_style()));
  model.info.mutable_vocabulary()->mutable_tokens()->Add(tokens.begin(), tokens.end());

  const auto add = [&](int32_t blank) -> absl::Status {
    OUTFEED_ASSIGN_OR_RETURN(Vocabulary vocabulary, Vocabulary::Create(tokens, blank, style));
    model.vocabularies.push_back(std::make_shared<const Vocabulary>(std::move(vocabulary)));
    return absl::OkStatus();
  };
  const int32_t count = std::ssize(tokens);
  const int32_t blank = config.blank();
  if (blank < -count || blank > count) {
    return absl::InvalidArgumentError(
        absl::StrFormat("blank is %d, but the vocabulary has %d tokens", blank, count));
  }
  // A last blank may or may not have a token; only the emissions will tell. The reading in which
  // every token is a label goes first, since the language takes its letters from that.
  if (!config.has_blank() || blank == -1 || blank == count) {
    tokens.emplace_back();
    OUTFEED_RETURN_IF_ERROR(add(count));
    tokens.pop_back();
  }
  if (config.has_blank() && blank < count) {
    OUTFEED_RETURN_IF_ERROR(add(blank < 0 ? blank + count : blank));
  }
  model.info.mutable_vocabulary()->set_style(
      static_cast<v1::VocabularyStyle>(model.vocabularies.back()->style()));
  return absl::OkStatus();
}

absl::Status LoadLanguage(const v1::ModelConfig& config, const path& folder,
                          const TextEncoding& encoding, Model& model) {
  Language::Sources sources = {.lexicon_from_ngrams = config.lexicon_from_language_model()};
  if (!config.lexicon_file().empty()) {
    OUTFEED_ASSIGN_OR_RETURN(sources.lexicon,
                             ReadLexiconFile(folder / config.lexicon_file(), encoding));
  }
  if (!config.language_model_file().empty()) {
    OUTFEED_ASSIGN_OR_RETURN(sources.ngrams,
                             ReadArpaFile(folder / config.language_model_file(), encoding));
    for (const int64_t count : sources.ngrams->counts()) model.info.add_ngram_counts(count);
  } else if (sources.lexicon.empty()) {
    return absl::OkStatus();
  }
  OUTFEED_ASSIGN_OR_RETURN(model.language,
                           Language::Create(std::move(sources), *model.vocabularies.front()));
  model.info.set_lexicon_words(model.language->lexicon_words());
  return absl::OkStatus();
}

absl::StatusOr<Model> LoadModel(const v1::ModelConfig& config, const path& folder,
                                const TextEncoding& encoding) {
  OUTFEED_RETURN_IF_ERROR(CheckConfig(config));
  Model model;
  model.info.set_name(config.name());
  model.info.set_kind(config.kind());
  if (config.has_blank()) model.info.set_blank(config.blank());
  *model.info.mutable_pruning() = config.pruning();
  OUTFEED_ASSIGN_OR_RETURN(model.pruning, Override(Pruning(), config.pruning()));
  const bool has_ngrams = !config.language_model_file().empty();
  OUTFEED_ASSIGN_OR_RETURN(
      model.weights,
      Override(has_ngrams ? kLanguageModelWeights : LanguageWeights(), config.weights()));
  v1::LanguageWeights& weights = *model.info.mutable_weights();
  weights.set_lm_weight(model.weights.lm_weight);
  weights.set_word_score(model.weights.word_score);
  weights.set_unknown_word_score(model.weights.unknown_word_score);
  OUTFEED_RETURN_IF_ERROR(LoadVocabularies(config, folder, encoding, model));
  OUTFEED_RETURN_IF_ERROR(LoadLanguage(config, folder, encoding, model));
  return model;
}

}  // namespace

absl::StatusOr<ModelSet> ModelSet::Load(std::span<const v1::ModelConfig> configs,
                                        const path& folder, const TextEncoding& encoding) {
  ModelSet set;
  for (const v1::ModelConfig& config : configs) {
    absl::StatusOr<Model> model = set.Find(config.name()).ok()
                                      ? absl::InvalidArgumentError("two models have this name")
                                      : LoadModel(config, folder, encoding);
    if (!model.ok()) {
      return absl::Status(model.status().code(), absl::StrCat("model ", Quoted(config.name()), ": ",
                                                              model.status().message()));
    }
    set.models_.push_back(*std::move(model));
  }
  return set;
}

absl::StatusOr<const Model*> ModelSet::Find(std::string_view name) const {
  for (const Model& model : models_) {
    if (model.info.name() == name) return &model;
  }
  std::string names;
  for (const Model& model : models_) {
    absl::StrAppend(&names, names.empty() ? "" : ", ", Quoted(model.info.name()));
  }
  return absl::NotFoundError(absl::StrCat("there is no model ", Quoted(name),
                                          "; the server's config has ",
                                          names.empty() ? "none" : names));
}

}  // namespace outfeed::ctc
