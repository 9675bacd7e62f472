#include "client/cli/commands/decode_input.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "decoder/text/vocabulary_file.h"
#include "formats/emissions.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed::cli {

Setter IntoList(std::vector<int64_t>& target, int64_t lowest, int64_t highest) {
  return [&target, lowest, highest](std::string_view word) {
    for (const auto number : absl::StrSplit(word, absl::ByAnyChar(", []{}\n"), absl::SkipEmpty())) {
      OUTFEED_RETURN_IF_ERROR(Into(target.emplace_back(), lowest, highest)(number));
    }
    return absl::OkStatus();
  };
}

std::vector<Parameter> DecodeInput::Parameters() {
  const Setter set_kind =
      OneOf(kKindNames, [this](size_t i) { format_.kind = static_cast<v1::EmissionKind>(i + 1); });
  const Setter set_style = OneOf(kStyleNames, [this](size_t i) {
    format_.vocabulary_style = static_cast<v1::VocabularyStyle>(i + 1);
  });
  const Setter set_vocabulary_file = [this](std::string_view word) {
    return IntoPath(vocabulary_file_.emplace())(word);
  };
  const Setter set_alphabet = [this](std::string_view word) {
    std::string text;
    OUTFEED_RETURN_IF_ERROR(Into(text)(word));
    for (std::string_view rest = text; !rest.empty();) {
      rest.remove_prefix(format_.vocabulary.emplace_back(FirstCharacter(rest)).size());
    }
    return absl::OkStatus();
  };
  return {
      Argument("FILE", "Emissions as .npy, CSV or JSON, a row for each frame; - is standard input",
               IntoPath(file_)),
      Option("--kind", "KIND", "What the numbers are: logits, log_probs or probs", set_kind),
      Option("--blank", "CLASS", "The blank's class; -1 is the last", Into(format_.blank)),
      Option("--vocabulary", "FILE", "The tokens: a vocab.json, a JSON list, or one a line",
             set_vocabulary_file),
      Option("--alphabet", "TEXT", "The tokens, if each is one character", set_alphabet)
          .Excludes("--vocabulary"),
      Option("--vocabulary-style", "STYLE",
             "characters, delimited, sentence_piece or word_piece; else told from the tokens",
             set_style),
      Option("--model", "NAME", "A model in the server's config, which supplies the above",
             Into(format_.model)),
      Flag("--local", "Work in this process, with no server", local_).Excludes("--model"),
      EncodingOption(encoding_),
  };
}

std::vector<Parameter> DecodeInput::LanguageParameters() {
  return {
      Option("--language-model", "FILE", "With --local: a word n-gram model in ARPA format",
             IntoPath(language_model_file_)),
      Option("--lexicon", "FILE", "With --local: the only words allowed, one a line",
             IntoPath(lexicon_file_)),
      Flag("--lexicon-from-language-model", "With --local: allow only the language model's words",
           lexicon_from_language_model_)
          .Excludes("--lexicon"),
  };
}

absl::Status DecodeInput::CheckUsage() const {
  if (format_.model.empty() && format_.kind == v1::EMISSION_KIND_UNSPECIFIED) {
    return UsageError(
        "say what the numbers are with --kind logits, log_probs or probs, or name a --model");
  }
  if (format_.model.empty() && !format_.blank) {
    return UsageError(
        "say which class is the blank with --blank (0 is the first, -1 the last), or name a "
        "--model");
  }
  if (language_model_file_.empty() && lexicon_file_.empty() && !lexicon_from_language_model_) {
    return absl::OkStatus();
  }
  if (!local_) {
    return UsageError(
        "a server takes its language models and lexicons from its config; name one with --model, "
        "or add --local");
  }
  if (!vocabulary_file_ && format_.vocabulary.empty()) {
    return UsageError("a language model or a lexicon needs --vocabulary or --alphabet");
  }
  return absl::OkStatus();
}

absl::StatusOr<DecodeEngine> DecodeInput::MakeEngine(const Context& context) {
  OUTFEED_RETURN_IF_ERROR(CheckUsage());
  if (vocabulary_file_) {
    OUTFEED_ASSIGN_OR_RETURN(format_.vocabulary,
                             ctc::ReadVocabularyFile(*vocabulary_file_, encoding_));
  }
  if (!local_) return DecodeEngine(context.client, format_);
  v1::ModelConfig language;
  language.set_language_model_file(language_model_file_);
  language.set_lexicon_file(lexicon_file_);
  language.set_lexicon_from_language_model(lexicon_from_language_model_);
  return DecodeEngine::Local(format_, std::move(language), encoding_);
}

absl::StatusOr<Tensor> DecodeInput::ReadFile() const {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file,
                           InputFile::Open(file_ == "-" ? "/dev/stdin" : file_, encoding_));
  std::vector<std::string> headings;
  OUTFEED_ASSIGN_OR_RETURN(Tensor tensor,
                           ReadEmissions(std::move(file), kMaxEmissionsBytes, &headings));
  const std::vector<std::string>& tokens = format_.vocabulary;
  const absl::flat_hash_set<std::string_view> known(tokens.begin(), tokens.end());
  const auto is_token = [&](const std::string& heading) { return known.contains(heading); };
  // The blank and the space may well be headed otherwise.
  if (2 * std::ranges::count_if(headings, is_token) <= std::ssize(tokens)) return tensor;
  for (size_t i = 0; i < std::min(headings.size(), tokens.size()); ++i) {
    if (headings[i] == tokens[i] || !is_token(headings[i])) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(file_, ": the column of class ", i, " is headed ", Quoted(headings[i]),
                     ", but its token is ", Quoted(tokens[i]),
                     "; put the columns in the vocabulary's order, or delete the header"));
  }
  return tensor;
}

}  // namespace outfeed::cli
