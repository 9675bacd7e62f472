#include "client/cli/commands/commands.h"

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/cli/command.h"
#include "client/cli/completion.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "status/macros.h"
#include "version/version.h"

namespace outfeed::cli {
namespace {

// In the order in which the help lists them.
constexpr std::unique_ptr<Command> (*kCommands[])() = {
    MakeRunsCommand,    MakeShowCommand,     MakeSeriesCommand,   MakeHistoryCommand,
    MakeAverageCommand, MakeStatsCommand,    MakePlotCommand,     MakeTailCommand,
    MakeCompareCommand, MakeExamplesCommand, MakeAlertsCommand,   MakeWhyCommand,
    MakeTensorsCommand, MakeRulesCommand,    MakeStopCommand,     MakeRenameCommand,
    MakeDeleteCommand,  MakeDeletedCommand,  MakeUndeleteCommand, MakePurgeCommand,
    MakeImportCommand,  MakeUnimportCommand, MakeExportCommand,   MakeSyncCommand,
    MakeDecodeCommand,  MakeAlignCommand,    MakeScoreCommand,    MakeModelsCommand,
    MakeTokenCommand,   MakeStorageCommand,  MakeBackupCommand,   MakeCompletionCommand,
};

std::vector<std::string> NamesOnServer(ClientOptions options, const std::string& run,
                                       const std::string& pattern) {
  // A key press must not hang on a server that is away.
  options.connect_timeout = options.timeout = absl::Seconds(2);
  std::vector<std::string> names;
  const auto add_all = [&](const auto& listed) {
    if (!listed.ok()) return;
    for (const auto& item : *listed) names.push_back(item.name());
  };
  if (const absl::StatusOr<Client> client = Client::Create(options); client.ok()) {
    run.empty() ? add_all(client->Runs({.name_pattern = pattern}))
                : add_all(client->Series(run, {.name_pattern = pattern}));
  }
  return names;
}

absl::Status Dispatch(std::span<const char* const> arguments) {
  ClientOptions options;
  bool json = false;
  const Usage program = {
      .name = "outfeed",
      .summary = "Reads and manages the training runs on an Outfeed server.",
      .parameters =
          {
              Option("--server", "HOST:PORT", "By default OUTFEED_SERVER, or 127.0.0.1:7411",
                     Into(options.server)),
              Option("--timeout", "DURATION", "How long to wait for each reply (default 5m)",
                     Into(options.timeout)),
              Flag("--json", "Print JSON, for programs", json),
          },
      .notes =
          "A token is read from OUTFEED_TOKEN, and TLS files from OUTFEED_TLS_CA, _CERT and _KEY.\n"
          "The exit status is 0 when done, 1 on failure and 2 for wrong usage.",
      .examples = {"outfeed runs", "outfeed plot speech/baseline loss", "outfeed history --help"},
  };
  std::vector<std::unique_ptr<Command>> commands;
  std::vector<Usage> usages;
  for (const auto make : kCommands) usages.push_back(commands.emplace_back(make())->Describe());

  if (arguments.size() > 1 && arguments[1] == kCompleteWord) {
    const std::vector<std::string> words(arguments.begin() + 2, arguments.end());
    const auto list_names = [&](const std::string& run, const std::string& pattern) {
      return NamesOnServer(options, run, pattern);
    };
    for (const std::string& line : Completions(program, usages, words, list_names)) PrintLine(line);
    return FlushOutput();
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::optional<size_t> chosen,
                           ParseCommandLine(program, kVersion, usages, arguments));
  if (chosen) {
    const absl::StatusOr<Client> client = Client::Create(options);
    if (!client.ok()) return UsageError(client.status().message());
    OUTFEED_RETURN_IF_ERROR(commands[*chosen]->Execute({*client, options.server, json}));
  }
  return FlushOutput();
}

}  // namespace

int RunProgram(std::span<const char* const> arguments) {
  const absl::Status status = Dispatch(arguments);
  if (status.ok()) return 0;
  PrintNotice(status.message());
  return IsUsageError(status) ? 2 : 1;
}

}  // namespace outfeed::cli
