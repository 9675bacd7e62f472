// The commands that delete runs and imports, and bring them back.

#include <unistd.h>

#include <iostream>
#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/confirmation.h"
#include "client/cli/commands/run_parameters.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "formats/text/quote.h"

namespace outfeed::cli {
namespace {

bool IsAtTerminal() { return isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0; }

absl::Status AskFirst(std::string_view question) {
  std::cerr << Printable(question) << " [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  absl::AsciiStrToLower(&answer);
  if (answer == "y" || answer == "yes") return absl::OkStatus();
  return absl::CancelledError("nothing was deleted");
}

Parameter DeletedRunArgument(std::string& run) {
  return Argument("DELETED_RUN", "The name that `outfeed deleted` lists", Into(run));
}

Parameter DeletionIdOption(std::string& id) {
  return Option("--id", "ID", "Which deletion (default: the latest of a run of that name)",
                Into(id));
}

absl::Status ConfirmDeletion(const Context& context, std::string_view what,
                             const v1::DeletedRun& deleted, Json::Members json) {
  const std::string undo = CommandFor(context, {"undelete", deleted.name(), "--id", deleted.id()});
  json.insert(
      json.end(),
      {{"id", deleted.id()}, {"expires_time_ms", deleted.expires_time_ms()}, {"undo", undo}});
  return Confirm(
      context,
      absl::StrCat(what, ". It is kept until ", Cell::Time(deleted.expires_time_ms()).ToText(),
                   " UTC, unless the server needs the room. To bring it back: ", undo),
      json);
}

class DeleteCommand : public Command {
  Usage Describe() override {
    return {
        .name = "delete",
        .summary = "Delete a run; it can be brought back for some days",
        .parameters = {RunArgument(run_), Flag("--purge", "Erase it at once and for good", purge_),
                       Flag("-y,--yes", "Do not ask first", yes_)},
        .notes =
            "It asks first only at a terminal. Jobs go on logging to a deleted run, and are\n"
            "refused once it is purged. Other runs of the name stay, and the name then shows the\n"
            "latest of them.",
        .examples = {"outfeed delete speech/test", "outfeed delete speech/test --purge"},
    };
  }

  absl::Status Execute(const Context& context) override {
    if (!yes_ && IsAtTerminal()) {
      OUTFEED_RETURN_IF_ERROR(context.client.Details(run_).status());
      OUTFEED_RETURN_IF_ERROR(AskFirst(absl::StrCat("Delete ", run_, purge_ ? " for good?" : "?")));
    }
    v1::DeleteRunRequest request;
    request.set_run(run_);
    request.set_purge(purge_);
    v1::DeleteRunResponse response;
    OUTFEED_RETURN_IF_ERROR(
        context.client.Call("/outfeed.v1.RunService/DeleteRun", request, response));
    if (context.client.Details(run_).ok()) {
      PrintNotice(absl::StrCat(run_, " now shows an earlier run of that name"));
    }
    const Json::Members json = {{"run", run_}, {"deleted", true}};
    if (!response.has_deleted()) return Confirm(context, "Deleted " + run_ + " for good", json);
    return ConfirmDeletion(context, "Deleted " + run_, response.deleted(), json);
  }

  std::string run_;
  bool purge_ = false;
  bool yes_ = false;
};

class DeletedCommand : public Command {
  Usage Describe() override {
    return {
        .name = "deleted",
        .summary = "List the deleted runs and undone imports that can be brought back",
        .parameters = {Option("--project", "NAME", "Only this project", Into(project_))},
        .examples = {"outfeed deleted", "outfeed deleted --project speech"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto runs, context.client.DeletedRuns(project_));
    Table table({{"name", "Run"},
                 {"id", "Id"},
                 {"deleted_time_ms", "Deleted (UTC)"},
                 {"expires_time_ms", "Kept until (UTC)"},
                 {"import_id", "Only the import"}},
                context.json);
    for (const v1::DeletedRun& run : runs) {
      table.Add({run.name(), run.id(), Cell::Time(run.deleted_time_ms()),
                 Cell::Time(run.expires_time_ms()), UnlessEmpty(run.import_id())});
    }
    table.Finish("no deleted runs are kept");
    return absl::OkStatus();
  }

  std::string project_;
};

class UndeleteCommand : public Command {
  Usage Describe() override {
    return {
        .name = "undelete",
        .summary = "Bring a deleted run back",
        .parameters = {DeletedRunArgument(run_), DeletionIdOption(options_.id),
                       Option("--as", "NEW_NAME", "For when another run has taken its name",
                              Into(options_.new_name))},
        .examples = {"outfeed undelete speech/test",
                     "outfeed undelete speech/test --as speech/first-test"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const std::string name, context.client.Undelete(run_, options_));
    return Confirm(context, absl::StrCat("Brought back ", run_, name == run_ ? "" : " as " + name),
                   {{"run", name}});
  }

  std::string run_;
  UndeleteOptions options_;
};

class PurgeCommand : public Command {
  Usage Describe() override {
    return {
        .name = "purge",
        .summary = "Erase a deleted run for good",
        .parameters = {DeletedRunArgument(run_), DeletionIdOption(id_),
                       Flag("-y,--yes", "Do not ask first", yes_)},
        .notes = "It asks first only at a terminal, and never touches a run that is not deleted.",
        .examples = {"outfeed purge speech/test"},
    };
  }

  absl::Status Execute(const Context& context) override {
    if (!yes_ && IsAtTerminal()) {
      OUTFEED_RETURN_IF_ERROR(AskFirst(absl::StrCat("Erase the deleted ", run_, " for good?")));
    }
    OUTFEED_RETURN_IF_ERROR(context.client.Purge(run_, id_));
    return Confirm(context, "Purged " + run_, {{"run", run_}, {"purged", true}});
  }

  std::string run_;
  std::string id_;
  bool yes_ = false;
};

class UnimportCommand : public Command {
  Usage Describe() override {
    return {
        .name = "unimport",
        .summary = "Undo an import",
        .parameters = {RunArgument(run_),
                       Argument("IMPORT_ID", "As its report gave it (default: the run's latest)",
                                Into(import_id_))
                           .Optional()},
        .notes = "The run is left as it was before. If the import made it, it is deleted.",
        .examples = {"outfeed unimport speech/baseline",
                     "outfeed unimport speech/baseline 5f0c2e9a41b7"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const v1::DeletedRun undone,
                             context.client.UndoImport(run_, import_id_));
    return ConfirmDeletion(context,
                           absl::StrCat("Took the import ", undone.import_id(), " out of ", run_),
                           undone, {{"run", run_}, {"import_id", undone.import_id()}});
  }

  std::string run_;
  std::string import_id_;
};

}  // namespace

std::unique_ptr<Command> MakeDeleteCommand() { return std::make_unique<DeleteCommand>(); }
std::unique_ptr<Command> MakeDeletedCommand() { return std::make_unique<DeletedCommand>(); }
std::unique_ptr<Command> MakeUndeleteCommand() { return std::make_unique<UndeleteCommand>(); }
std::unique_ptr<Command> MakePurgeCommand() { return std::make_unique<PurgeCommand>(); }
std::unique_ptr<Command> MakeUnimportCommand() { return std::make_unique<UnimportCommand>(); }

}  // namespace outfeed::cli
