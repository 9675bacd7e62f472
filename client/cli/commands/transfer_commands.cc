#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/confirmation.h"
#include "client/cli/commands/run_parameters.h"
#include "client/cli/output/progress.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/transfer/export.h"
#include "client/transfer/import.h"
#include "formats/logs/mlflow.h"
#include "formats/text/quote.h"

namespace outfeed::cli {
namespace {

std::string Records(uint64_t points, uint64_t tensors) {
  if (tensors == 0) return Counted(points, "point");
  const std::string summaries = Counted(tensors, "tensor summary", "tensor summaries");
  return points == 0 ? summaries : absl::StrCat(Counted(points, "point"), " and ", summaries);
}

std::string Records(const ImportResult::Counts& counts) {
  return Records(counts.points, counts.tensors);
}

class ImportCommand : public Command, private ImportListener {
  Usage Describe() override {
    logs::LogOptions& log = options_.log;
    // In the order of LogFormat. The callbacks' files are printed output too.
    const Setter format =
        OneOf({"csv", "jsonl", "tfevents", "printed", "callbacks"}, [&log](size_t i) {
          log.format = std::min(static_cast<logs::LogFormat>(i), logs::LogFormat::kPrinted);
        });
    const Setter mark = OneOf({"point", "comma"}, [&log](size_t i) { log.decimal_mark = ".,"[i]; });
    // In the order of Repeats.
    const Setter repeats = OneOf({"keep", "restart"},
                                 [&log](size_t i) { log.repeats = static_cast<logs::Repeats>(i); });
    return {
        .name = "import",
        .summary = "Add a log from another tool to a run",
        .parameters =
            {
                Argument("PATH",
                         "A file, a folder of event files or of MLflow's, or - for standard input",
                         IntoPath(options_.path)),
                Option("--run", "RUN", "As project/name; it is created if need be",
                       Into(options_.run))
                    .Required(),
                Flag("-f,--follow", "Go on importing as the log grows, until interrupted",
                     log.growing),
                Option("--format", "FORMAT",
                       "csv, jsonl, tfevents or printed, if it is not recognised", format),
                EncodingOption(log.encoding),
                Option("--decimal-mark", "MARK",
                       "point or comma, if numbers have thousands separators", mark),
                Option("--prefix", "TEXT", "Put this before every name, such as old/",
                       Into(log.prefix)),
                Option("--name", "NAME", "Name a value that the log leaves unnamed; once for each",
                       Into(log.names))
                    .Repeated(),
                Option("--step-column", "NAME", "The column or key that holds the step",
                       Into(log.step_column)),
                Option("--split-by", "NAME",
                       "A column such as phase, whose text goes before each row's names; or rank",
                       Into(log.split_columns))
                    .Repeated(),
                Option("--repeats", "HOW",
                       "Where steps go back: keep every row, or take it as a restart", repeats),
                Option("--steps-per-epoch", "N",
                       "For steps counted within the epoch (default: told from the log)",
                       Into(log.steps_per_epoch, int64_t{1})),
                Option("--rank", "R", "Of points that state none (default 0)",
                       Into(log.rank, 0, logs::kMaxRank)),
                Flag("--skip-damaged", "Leave out what is damaged, instead of refusing the log",
                     log.skip_damaged),
            },
        .notes =
            "It reads TensorBoard's event files, MLflow's folders, CSV (wide or long), JSON "
            "Lines,\n"
            "Hugging Face's trainer_state.json, and a job's printed output. Only what the run\n"
            "lacks is added, so it is safe to repeat.",
        .examples =
            {"outfeed import runs/exp1 --run speech/baseline",
             "outfeed import lightning_logs/version_0/metrics.csv --run vision/resnet --follow",
             "outfeed import loss.log --run ctr/wide-deep --steps-per-epoch 2582"},
    };
  }

  absl::Status Execute(const Context& context) override {
    CatchInterruptions();
    context_ = &context;
    OUTFEED_ASSIGN_OR_RETURN(const auto runs, logs::FindMlflowRuns(options_.path));
    if (runs.empty()) return ImportOne(context);
    if (options_.log.growing) {
      return UsageError(
          absl::StrCat("--follow takes one MLflow run, such as ", runs[0].path.string()));
    }
    const std::string parent = options_.run;
    absl::Status first_failure;
    for (const logs::MlflowRun& run : runs) {
      options_.path = run.path;
      options_.run = absl::StrCat(parent, "/", run.name);
      const absl::Status status = ImportOne(context);
      if (status.ok()) continue;
      // A fault of one run's files is no reason to leave out the others.
      if (!absl::IsInvalidArgument(status)) return status;
      PrintNotice(status.message());
      first_failure.Update(absl::InvalidArgumentError(
          absl::StrCat(options_.run, " is the first run that was not imported")));
    }
    return first_failure;
  }

  absl::Status ImportOne(const Context& context) {
    ImportResult result;
    const absl::Status status = Import(context.client, options_, *this, result);
    progress_.Clear();
    if (!status.ok()) {
      const std::string extent =
          result.began
              ? absl::StrCat("The import is incomplete: it added at least ", Records(result.added),
                             ". Run it again to add the rest, or undo it: ", UndoCommand(result.id))
              : "Nothing was imported.";
      return {status.code(), absl::StrCat(status.message(), ". ", extent)};
    }
    context.json ? PrintJson(result) : PrintReport(result);
    if (result.series > 0 || result.has_config || options_.log.growing) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(options_.path, " holds no points"));
  }

  void PrintReport(const ImportResult& result) const {
    PrintLine(Printable(
        absl::StrCat("Read ", Counted(result.series, "series", "series"), " from ", options_.path,
                     result.format.empty() ? "" : " (" + result.format + ")", ".")));
    if (result.superseded.total() > 0) {
      PrintLine(
          absl::StrCat("Superseded ", Records(result.superseded), " that the log no longer has."));
    }
    PrintLine(Printable(absl::StrCat("Added ", Records(result.added), " to ", options_.run, ".")));
    if (result.held.total() > 0)
      PrintLine(absl::StrCat("The run had ", Records(result.held), " already."));
    if (result.has_config)
      PrintLine("Its hyperparameters are in the config, where no job has set them.");
    PrintLine(result.report.skipped().empty() ? "Skipped nothing." : "Skipped:");
    for (const logs::ImportReport::Skipped& skipped : result.report.skipped()) {
      PrintLine(Printable(absl::StrCat("  ", skipped.what, ": ", skipped.count, " (first at ",
                                       skipped.first, ")")));
    }
    for (const std::string& note : result.report.notes())
      PrintLine(Printable("Note: " + note + "."));
    if (result.began) PrintLine(Printable("To undo this import: " + UndoCommand(result.id)));
  }

  void PrintJson(const ImportResult& result) const {
    std::vector<Json> skipped;
    skipped.reserve(result.report.skipped().size());
    for (const auto& [what, count, first] : result.report.skipped()) {
      skipped.push_back(Json::Object({{"what", what}, {"count", count}, {"first", first}}));
    }
    const std::vector<std::string>& notes = result.report.notes();
    PrintLine(Json::Object({{"run", options_.run},
                            {"format", result.format},
                            {"series", result.series},
                            {"import_id", result.began ? result.id : Json()},
                            {"undo", result.began ? UndoCommand(result.id) : Json()},
                            {"points_superseded", result.superseded.points},
                            {"tensors_superseded", result.superseded.tensors},
                            {"points_added", result.added.points},
                            {"tensors_added", result.added.tensors},
                            {"points_held", result.held.points},
                            {"tensors_held", result.held.tensors},
                            {"config", result.has_config},
                            {"skipped", Json::Array(skipped)},
                            {"notes", Json::Array({notes.begin(), notes.end()})}})
                  .text());
  }

  void OnProgress(Stage stage, double share, const ImportResult& so_far) override {
    progress_.Show([&]() -> std::string {
      if (stage == Stage::kChecking)
        return absl::StrFormat("checking the log: %.0f%%", 100 * share);
      if (stage == Stage::kComparing) return "reading what the run holds";
      const std::string added = Records(so_far.added) + " added";
      return stage == Stage::kFollowing
                 ? "following: " + added
                 : absl::StrFormat("importing: %.0f%%, %s", 100 * share, added);
    });
  }

  void OnNotice(std::string_view message) override {
    progress_.Clear();
    PrintNotice(message);
  }

  void OnSuperseded(const ImportResult::Counts& stale, const std::string& part_id) override {
    if (!options_.log.growing) return;
    OnNotice(absl::StrCat("superseded ", Records(stale),
                          " that the log no longer has; to undo that, end this import and run: ",
                          UndoCommand(part_id)));
  }

  bool interrupted() const override { return WasInterrupted(); }

  std::string UndoCommand(const std::string& import_id) const {
    return CommandFor(*context_, {"unimport", options_.run, import_id});
  }

  const Context* context_ = nullptr;
  ImportOptions options_;
  ProgressLine progress_;
};

class ExportCommand : public Command {
  Usage Describe() override {
    // In the order of ExportFormat.
    const Setter format = OneOf({"csv", "jsonl", "tfevents"},
                                [this](size_t i) { format_ = static_cast<ExportFormat>(i); });
    std::vector<Parameter> parameters = WithSelection(
        {
            RunArgument(options_.run),
            Option("--format", "FORMAT",
                   "csv, jsonl or tfevents; by default as --output ends, else csv", format),
            Option("-o,--output", "PATH",
                   "A file (default: standard output), or for tfevents a folder",
                   IntoPath(options_.output)),
            Option("--series", "PATTERN", "Only names that match, such as 'train/*'",
                   Into(options_.name_pattern)),
        },
        options_.selection);
    parameters.push_back(Flag("--superseded", "Also the points that later attempts hide",
                              options_.include_superseded)
                             .Excludes("--attempt"));
    return {
        .name = "export",
        .summary = "Write every point of a run to a file",
        .parameters = std::move(parameters),
        .notes =
            "Nothing is sampled. Importing CSV or JSON Lines gives the same points again, bit\n"
            "for bit. JSON Lines and event files also hold the summaries of tensors.",
        .examples = {"outfeed export speech/baseline --format csv --output baseline.csv",
                     "outfeed export speech/baseline --format jsonl --series 'eval/*'",
                     "outfeed export speech/baseline --format tfevents --output runs/baseline"},
    };
  }

  absl::Status Execute(const Context& context) override {
    if (options_.output == "-") options_.output.clear();
    const std::string extension =
        absl::AsciiStrToLower(std::filesystem::path(options_.output).extension().string());
    const bool json =
        extension == ".jsonl" || extension == ".json" || (options_.output.empty() && context.json);
    if (extension == ".gz") return UsageError("an export is not compressed; pipe it through gzip");
    options_.format = format_.value_or(json ? ExportFormat::kJsonLines : ExportFormat::kCsv);
    if (options_.format == ExportFormat::kEvents && options_.output.empty()) {
      return UsageError("event files need a folder; give --output");
    }
    // So that no unfinished file is left behind.
    if (!options_.output.empty()) CatchInterruptions();
    ProgressLine progress;
    OUTFEED_ASSIGN_OR_RETURN(
        const ExportResult result, Export(context.client, options_, [&](double share) {
          if (options_.output.empty()) return absl::OkStatus();
          progress.Show([&] { return absl::StrFormat("exporting: %.0f%%", 100 * share); });
          return WasInterrupted() ? absl::CancelledError("interrupted; nothing was written")
                                  : absl::OkStatus();
        }));
    progress.Clear();
    PrintReport(result, context.json);
    return absl::OkStatus();
  }

  void PrintReport(const ExportResult& result, bool json) const {
    if (result.superseded > 0) {
      PrintNotice(absl::StrCat("the run also has ", Counted(result.superseded, "superseded point"),
                               "; --superseded exports those too"));
    }
    if (result.tensors_left_out > 0) {
      PrintNotice(absl::StrCat("CSV has no place for the run's ",
                               Records(0, result.tensors_left_out), "; --format jsonl has"));
    }
    if (result.pending_evaluations > 0) {
      PrintNotice(absl::StrCat("error rates may change, as the server has yet to decode ",
                               Counted(result.pending_evaluations, "evaluation")));
    }
    if (options_.output.empty() || options_.output == "/dev/stdout") return;
    PrintLine(json ? Json::Object({{"series", result.series},
                                   {"points", result.points},
                                   {"tensors", result.tensors}})
                         .text()
                   : Printable(absl::StrCat("Wrote ", Records(result.points, result.tensors),
                                            " in ", Counted(result.series, "series", "series"),
                                            " to ", options_.output, ".")));
  }

  ExportOptions options_;
  std::optional<ExportFormat> format_;
};

}  // namespace

std::unique_ptr<Command> MakeImportCommand() { return std::make_unique<ImportCommand>(); }
std::unique_ptr<Command> MakeExportCommand() { return std::make_unique<ExportCommand>(); }

}  // namespace outfeed::cli
