// `outfeed align` and `outfeed score`, which take a known transcript, and `outfeed models`.

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/decode_input.h"
#include "client/cli/commands/decode_output.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "formats/line_reader.h"

namespace outfeed::cli {
namespace {

constexpr size_t kMaxTranscriptBytes = 16 << 20;

class TranscriptCommand : public Command {
 protected:
  std::vector<Parameter> Parameters() {
    const Setter set_labels = [this](std::string_view word) {
      return IntoList(labels_.emplace(), 0, std::numeric_limits<int32_t>::max())(word);
    };
    std::vector<Parameter> parameters = input_.Parameters();
    parameters.insert(
        parameters.end(),
        {Option("--text", "TEXT", "The transcript; it needs a vocabulary", Into(text_)),
         Option("--text-file", "FILE", "The same, from a file", IntoPath(text_file_))
             .Excludes("--text"),
         Option("--labels", "N,N,...", "The transcript as classes, without blanks", set_labels)
             .Excludes("--text")
             .Excludes("--text-file")});
    return parameters;
  }

  virtual absl::Status Report(const DecodeEngine& engine, const TensorView& emissions,
                              const Transcript& transcript, bool json) const = 0;

 private:
  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const Transcript transcript, ReadTranscript());
    OUTFEED_ASSIGN_OR_RETURN(const auto engine, input_.MakeEngine(context));
    OUTFEED_ASSIGN_OR_RETURN(Tensor tensor, input_.ReadFile());
    // What a model gives for one input is often still a batch.
    if (tensor.shape.size() == 3 && tensor.shape[0] == 1) tensor.shape.erase(tensor.shape.begin());
    OUTFEED_ASSIGN_OR_RETURN(const TensorView emissions, tensor.View());
    return Report(engine, emissions, transcript, context.json);
  }

  absl::StatusOr<Transcript> ReadTranscript() const {
    if (labels_) return std::vector<int32_t>(labels_->begin(), labels_->end());
    if (text_) return *text_;
    if (text_file_.empty())
      return UsageError("give the transcript with --text, --text-file or --labels");
    OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(text_file_, input_.encoding()));
    OUTFEED_ASSIGN_OR_RETURN(std::string text, ReadText(std::move(file), kMaxTranscriptBytes));
    absl::StrReplaceAll({{"\n", " "}}, &text);
    absl::RemoveExtraAsciiWhitespace(&text);
    return text;
  }

  DecodeInput input_;
  std::optional<std::string> text_;
  std::string text_file_;
  std::optional<std::vector<int64_t>> labels_;
};

class AlignCommand : public TranscriptCommand {
  Usage Describe() override {
    std::vector<Parameter> parameters = Parameters();
    parameters.push_back(Flag("--words", "List words, not tokens", show_words_));
    parameters.push_back(printer_.FrameDurationOption());
    return {
        .name = "align",
        .summary = "Find the frames of each token of a known transcript",
        .parameters = parameters,
        .notes = "A span includes its start and not its end.",
        .examples = {"outfeed align logits.npy --model english --text 'HELLO WORLD' --words",
                     "outfeed align probs.csv --local --kind probs --blank -1 --labels 0,1,0"},
    };
  }

  absl::Status Report(const DecodeEngine& engine, const TensorView& emissions,
                      const Transcript& transcript, bool json) const override {
    OUTFEED_ASSIGN_OR_RETURN(const v1::Hypothesis alignment, engine.Align(emissions, transcript));
    if (json) {
      PrintLine(printer_.ToJson(alignment).text());
    } else if (show_words_) {
      printer_.Words(alignment).Finish("there are no words; words need a vocabulary");
    } else {
      printer_.Tokens(alignment).Finish("the transcript is empty");
    }
    return absl::OkStatus();
  }

  HypothesisPrinter printer_;
  bool show_words_ = false;
};

class ScoreCommand : public TranscriptCommand {
  Usage Describe() override {
    return {
        .name = "score",
        .summary = "Print the exact log-probability of a transcript: minus its CTC loss",
        .parameters = Parameters(),
        .examples = {"outfeed score logits.npy --model english --text 'HELLO WORLD'"},
    };
  }

  absl::Status Report(const DecodeEngine& engine, const TensorView& emissions,
                      const Transcript& transcript, bool json) const override {
    OUTFEED_ASSIGN_OR_RETURN(const double log_prob, engine.Score(emissions, transcript));
    PrintLine(json ? Json::Object({{"log_prob", log_prob}}).text()
                   : Cell::Exact(log_prob).ToText());
    return absl::OkStatus();
  }
};

Cell NameOf(int number, const std::vector<std::string>& names) {
  return number >= 1 && std::cmp_less_equal(number, names.size()) ? names[number - 1] : Cell();
}

class ModelsCommand : public Command {
  Usage Describe() override {
    return {.name = "models",
            .summary = "List the decoding models in the server's config",
            .examples = {"outfeed models"}};
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const v1::ListModelsResponse reply, context.client.Models());
    Table table({{"name", "Name"},
                 {"kind", "Kind"},
                 {"blank", "Blank"},
                 {"tokens", "Tokens"},
                 {"vocabulary_style", "Style"},
                 {"ngram_counts", "N-grams"},
                 {"lexicon_words", "Lexicon"}},
                context.json);
    for (const v1::ModelInfo& model : reply.models()) {
      const auto& counts = model.ngram_counts();
      table.Add(
          {model.name(), NameOf(model.kind(), kKindNames),
           model.has_blank() ? model.blank() : Cell(), model.vocabulary().tokens_size(),
           NameOf(model.vocabulary().style(), kStyleNames),
           Cell::Of(absl::StrJoin(counts, " + "), Json::Array({counts.begin(), counts.end()})),
           model.lexicon_words()});
    }
    table.Finish("the server's config has no models");
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<Command> MakeAlignCommand() { return std::make_unique<AlignCommand>(); }
std::unique_ptr<Command> MakeScoreCommand() { return std::make_unique<ScoreCommand>(); }
std::unique_ptr<Command> MakeModelsCommand() { return std::make_unique<ModelsCommand>(); }

}  // namespace outfeed::cli
