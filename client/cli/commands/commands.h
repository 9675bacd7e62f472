#ifndef OUTFEED_CLIENT_CLI_COMMANDS_COMMANDS_H_
#define OUTFEED_CLIENT_CLI_COMMANDS_COMMANDS_H_

#include <memory>
#include <span>

#include "client/cli/command.h"

namespace outfeed::cli {

// Runs the command that the arguments name, and returns the program's exit status.
int RunProgram(std::span<const char* const> arguments);

std::unique_ptr<Command> MakeRunsCommand();
std::unique_ptr<Command> MakeShowCommand();
std::unique_ptr<Command> MakeSeriesCommand();
std::unique_ptr<Command> MakeHistoryCommand();
std::unique_ptr<Command> MakeAverageCommand();
std::unique_ptr<Command> MakeStatsCommand();
std::unique_ptr<Command> MakePlotCommand();
std::unique_ptr<Command> MakeTailCommand();
std::unique_ptr<Command> MakeCompareCommand();
std::unique_ptr<Command> MakeExamplesCommand();
std::unique_ptr<Command> MakeAlertsCommand();
std::unique_ptr<Command> MakeWhyCommand();
std::unique_ptr<Command> MakeTensorsCommand();
std::unique_ptr<Command> MakeRulesCommand();
std::unique_ptr<Command> MakeStopCommand();
std::unique_ptr<Command> MakeRenameCommand();
std::unique_ptr<Command> MakeDeleteCommand();
std::unique_ptr<Command> MakeDeletedCommand();
std::unique_ptr<Command> MakeUndeleteCommand();
std::unique_ptr<Command> MakePurgeCommand();
std::unique_ptr<Command> MakeUnimportCommand();
std::unique_ptr<Command> MakeStorageCommand();
std::unique_ptr<Command> MakeBackupCommand();
std::unique_ptr<Command> MakeImportCommand();
std::unique_ptr<Command> MakeExportCommand();
std::unique_ptr<Command> MakeSyncCommand();
std::unique_ptr<Command> MakeDecodeCommand();
std::unique_ptr<Command> MakeAlignCommand();
std::unique_ptr<Command> MakeScoreCommand();
std::unique_ptr<Command> MakeModelsCommand();
std::unique_ptr<Command> MakeTokenCommand();
std::unique_ptr<Command> MakeCompletionCommand();

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMMANDS_COMMANDS_H_
