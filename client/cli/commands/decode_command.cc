// `outfeed decode`

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/decode_input.h"
#include "client/cli/commands/decode_output.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/decoding/requests.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed::cli {
namespace {

using Hypotheses = DecodeEngine::Hypotheses;

class DecodeCommand : public Command {
  Usage Describe() override {
    std::vector<Parameter> parameters;
    for (const auto& group : {input_.Parameters(), SearchParameters(), input_.LanguageParameters(),
                              TuningParameters(), LayoutParameters()}) {
      parameters.insert(parameters.end(), group.begin(), group.end());
    }
    return {
        .name = "decode",
        .summary = "Turn the output of a CTC model into labels or text",
        .parameters = parameters,
        .notes =
            "FILE holds [frames, classes], or a batch of [rows, frames, classes]. If a row fails,\n"
            "the others are still printed, and the exit status is 1.",
        .examples = {"outfeed decode logits.npy --model english --words --frame-duration 20ms",
                     "outfeed decode probs.csv --local --kind probs --blank -1 --alphabet abc",
                     "outfeed decode batch.npy --kind logits --blank 0 --lengths 50,32 --json"},
    };
  }

  std::vector<Parameter> SearchParameters() {
    const Setter set_method = OneOf({"beam", "greedy", "tensorflow"}, [this](size_t i) {
      options_.method = static_cast<v1::DecodeMethod>(i + 1);
    });
    const Setter add_hotword = [this](std::string_view word) {
      const size_t equals = word.rfind('=');
      if (equals == std::string_view::npos || !IsUtf8(word)) {
        return absl::InvalidArgumentError(absl::StrCat(Quoted(word), " is not TEXT=WEIGHT"));
      }
      return Into(options_.hotwords[std::string(word.substr(0, equals))])(word.substr(equals + 1));
    };
    return {
        Option("--method", "METHOD", "beam (the default), greedy or tensorflow", set_method),
        Option("--beam-width", "N", "Prefixes to keep (default 16)", Into(options_.beam_width, 1)),
        Option("--top-paths", "N", "Hypotheses to print (default 1)", Into(options_.top_paths, 1)),
        Option("--hotword", "TEXT=WEIGHT", "Add WEIGHT to the score wherever TEXT occurs",
               add_hotword)
            .Repeated(),
        Flag("--rescore", "Rank the hypotheses by their exact probability", options_.rescore),
        Option("--stream", "FRAMES", "Decode so many frames at a time, and print partial results",
               Into(frames_per_piece_, 1))
            .Excludes("--rescore"),
        Flag("--words", "Also list the best hypothesis's words, with their times", show_words_),
        Flag("--tokens", "Also list its tokens", show_tokens_),
        printer_.FrameDurationOption(),
    };
  }

  std::vector<Parameter> TuningParameters() {
    return {
        Option("--lm-weight", "X", "Multiplies the language model's log-probability (default 0.5)",
               Into(options_.lm_weight)),
        Option("--word-score", "X", "Added for each word (default 1 with a language model)",
               Into(options_.word_score)),
        Option("--unknown-word-score", "X", "Added for a word that it lacks (default -10)",
               Into(options_.unknown_word_score)),
        Option("--token-min-log-prob", "X", "Prune labels less probable than this, such as -5",
               Into(options_.token_min_log_prob)),
        Option("--beam-threshold", "X", "Prune prefixes this far below the best, such as 10",
               Into(options_.beam_threshold)),
        Option("--blank-skip-prob", "P", "Take a frame whose blank is this probable as only blank",
               Into(options_.blank_skip_prob)),
        Option("--settle-frames", "N", "Fix the best prefix's labels once they are N frames old",
               Into(options_.settle_frames, 1)),
    };
  }

  std::vector<Parameter> LayoutParameters() {
    const Setter set_valid_rows = [this](std::string_view word) {
      int64_t rows = 0;
      OUTFEED_RETURN_IF_ERROR(Into(rows, 0)(word));
      layout_.mask = RowMask::FirstRows(rows);
      return absl::OkStatus();
    };
    const Setter set_mask = [this](std::string_view word) {
      std::vector<int64_t> flags;
      OUTFEED_RETURN_IF_ERROR(IntoList(flags, 0, 1)(word));
      layout_.mask = RowMask::FromFlags({flags.begin(), flags.end()});
      return absl::OkStatus();
    };
    return {
        Option("--lengths", "N,N,...", "In a batch: the real frames of each row",
               IntoList(layout_.lengths, 0, std::numeric_limits<int64_t>::max())),
        Option("--valid-rows", "N", "In a batch: the rows after these are padding", set_valid_rows),
        Option("--mask", "1,0,...", "In a batch: 1 for a real row, 0 for padding", set_mask)
            .Excludes("--valid-rows"),
        Flag("--time-major", "The batch is [frames, rows, classes]", layout_.time_major),
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto engine, input_.MakeEngine(context));
    OUTFEED_ASSIGN_OR_RETURN(const Tensor tensor, input_.ReadFile());
    OUTFEED_ASSIGN_OR_RETURN(const TensorView emissions, tensor.View());
    if (frames_per_piece_) return Stream(engine, emissions, context.json);
    if (tensor.shape.size() == 3 || !layout_.lengths.empty() || !layout_.mask.keeps_all() ||
        layout_.time_major) {
      OUTFEED_ASSIGN_OR_RETURN(const auto rows, engine.DecodeBatch(emissions, layout_, options_));
      return PrintRows(rows, context.json);
    }
    OUTFEED_ASSIGN_OR_RETURN(const Hypotheses hypotheses, engine.Decode(emissions, options_));
    if (context.json) {
      PrintLine(printer_.ToJson(hypotheses).text());
    } else {
      PrintHypotheses(hypotheses);
    }
    return absl::OkStatus();
  }

  absl::Status Stream(const DecodeEngine& engine, const TensorView& emissions, bool json) const {
    if (!layout_.lengths.empty() || !layout_.mask.keeps_all() || layout_.time_major) {
      return UsageError("--stream takes one input, so none of the options for a batch");
    }
    if (emissions.shape().size() != 2 || emissions.shape()[1] == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("--stream takes [frames, classes], but the file has shape ",
                       ShapeText(emissions.shape())));
    }
    const int64_t frames = emissions.shape()[0];
    std::vector<TensorView> pieces;
    for (int64_t begin = 0; begin == 0 || begin < frames; begin += *frames_per_piece_) {
      pieces.push_back(FramesOf(emissions, begin, std::min(begin + *frames_per_piece_, frames)));
    }
    const auto show = [&](const v1::DecodeStreamResponse& partial) {
      PrintLine(json ? PartialToJson(partial).text() : PartialToText(partial));
      return FlushOutput();
    };
    OUTFEED_ASSIGN_OR_RETURN(const Hypotheses hypotheses,
                             engine.DecodeStream(pieces, options_, show));
    if (json) {
      PrintLine(
          Json::Object(
              {{"final", true}, {"frames", frames}, {"hypotheses", printer_.ToJson(hypotheses)}})
              .text());
    } else {
      PrintLine();
      PrintHypotheses(hypotheses);
    }
    return absl::OkStatus();
  }

  Json PartialToJson(const v1::DecodeStreamResponse& partial) const {
    const Hypotheses best(partial.hypotheses().begin(), partial.hypotheses().end());
    return Json::Object({{"final", false},
                         {"frames", partial.frames()},
                         {"stable_labels", partial.stable_labels()},
                         {"stable_text", partial.stable_text()},
                         {"hypotheses", printer_.ToJson(best)}});
  }

  // What may still change is in brackets.
  static std::string PartialToText(const v1::DecodeStreamResponse& partial) {
    if (partial.hypotheses().empty()) return absl::StrFormat("%6d", partial.frames());
    const v1::Hypothesis& best = partial.hypotheses(0);
    const std::string whole = TextOrLabels(best);
    size_t stable = partial.stable_text().size();
    for (int i = 0;
         whole != best.text() && i < std::min(partial.stable_labels(), best.labels_size()); ++i) {
      stable += absl::StrCat(best.labels(i), " ").size();
    }
    stable = std::min(stable, whole.size());
    return absl::StrFormat("%6d  %s[%s]", partial.frames(), Printable(whole.substr(0, stable)),
                           Printable(whole.substr(stable)));
  }

  void PrintHypotheses(const Hypotheses& hypotheses) const {
    Table table({{"", "Score"}, {"", "Log P"}, {"", "Output"}}, /*json=*/false);
    for (const auto& h : hypotheses) table.Add({h.score(), h.log_prob(), TextOrLabels(h)});
    table.Finish("no hypothesis is possible");
    if (!hypotheses.empty()) PrintTimes(hypotheses.front(), "");
  }

  void PrintTimes(const v1::Hypothesis& best, std::string_view title) const {
    if (!show_words_ && !show_tokens_) return;
    PrintLine();
    if (!title.empty()) PrintLine(title);
    if (show_words_) printer_.Words(best).Finish("there are no words; words need a vocabulary");
    if (show_words_ && show_tokens_) PrintLine();
    if (show_tokens_) printer_.Tokens(best).Finish();
  }

  absl::Status PrintRows(const std::vector<v1::DecodedRow>& rows, bool json) const {
    Table table({{"", "Row"}, {"", "Score"}, {"", "Log P"}, {"", "Output"}}, /*json=*/false);
    std::vector<Json> elements;
    size_t failed = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      const v1::DecodedRow& row = rows[i];
      const Hypotheses hypotheses(row.hypotheses().begin(), row.hypotheses().end());
      if (!row.error().empty()) {
        ++failed;
        PrintNotice(absl::StrCat("row ", i, ": ", row.error()));
      }
      if (json) {
        elements.push_back(
            Json::Object({{"padding", row.padding()},
                          {"error", row.error().empty() ? Json() : Json(row.error())},
                          {"hypotheses", printer_.ToJson(hypotheses)}}));
      }
      if (hypotheses.empty() && !row.padding()) table.Add({i, Cell(), Cell(), Cell()});
      for (const auto& h : hypotheses) table.Add({i, h.score(), h.log_prob(), TextOrLabels(h)});
    }
    if (json) {
      PrintLine(Json::Array(elements).text());
    } else {
      table.Finish("the batch has no real rows");
      for (size_t i = 0; i < rows.size(); ++i) {
        if (!rows[i].hypotheses().empty())
          PrintTimes(rows[i].hypotheses(0), absl::StrCat("Row ", i));
      }
    }
    if (failed == 0) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrFormat("%d of %d rows failed", failed, rows.size()));
  }

  DecodeInput input_;
  DecodeOptions options_;
  BatchLayout layout_;
  HypothesisPrinter printer_;
  std::optional<int32_t> frames_per_piece_;
  bool show_words_ = false;
  bool show_tokens_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeDecodeCommand() { return std::make_unique<DecodeCommand>(); }

}  // namespace outfeed::cli
