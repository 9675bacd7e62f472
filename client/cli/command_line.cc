#include <memory>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/command.h"
#include "formats/text/quote.h"

namespace outfeed::cli {
namespace {

void AddParameter(const Parameter& parameter, CLI::App& app) {
  const bool positional = !parameter.name.starts_with('-');
  CLI::Option* option = nullptr;
  if (!positional && parameter.value_name.empty()) {
    option = app.add_flag_callback(
        parameter.name, [&parameter] { parameter.set("").IgnoreError(); }, parameter.help);
  } else {
    const auto set_each = [&parameter](const CLI::results_t& words) {
      for (const std::string& word : words) {
        if (const absl::Status status = parameter.set(word); !status.ok()) {
          throw CLI::ValidationError(parameter.name, std::string(status.message()));
        }
      }
      return true;
    };
    option = app.add_option(parameter.name, set_each, parameter.help);
    option->type_name(parameter.value_name);
    if (parameter.repeated) option->take_all();
    if (parameter.repeated && positional) option->expected(1, -1)->allow_extra_args();
  }
  option->required(parameter.required);
  for (const std::string& other : parameter.excludes) option->excludes(other);
}

void Configure(const Usage& usage, CLI::App& app) {
  for (const Parameter& parameter : usage.parameters) AddParameter(parameter, app);
  app.footer(absl::StrCat(usage.notes, usage.notes.empty() ? "" : "\n\n", "EXAMPLES:\n  ",
                          absl::StrJoin(usage.examples, "\n  ")));
}

}  // namespace

absl::StatusOr<std::optional<size_t>> ParseCommandLine(const Usage& program,
                                                       std::string_view version,
                                                       std::span<const Usage> commands,
                                                       std::span<const char* const> arguments) {
  CLI::App app(program.summary, program.name);
  const auto formatter = std::make_shared<CLI::Formatter>();
  formatter->enable_footer_formatting(false);
  formatter->label("SUBCOMMAND", "COMMAND");
  app.formatter(formatter);
  app.set_version_flag("--version", absl::StrCat(program.name, " ", version), "Print the version");
  app.require_subcommand(0, 1);
  Configure(program, app);
  std::vector<CLI::App*> subcommands;
  for (const Usage& command : commands) {
    CLI::App& subcommand = *app.add_subcommand(command.name, command.summary)->group("COMMANDS");
    Configure(command, subcommand);
    for (const Parameter& shared : program.parameters) AddParameter(shared, subcommand);
    subcommands.push_back(&subcommand);
  }

  std::string problem = "a command is required";
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    for (size_t i = 0; i < subcommands.size(); ++i) {
      if (subcommands[i]->parsed()) return i;
    }
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }
  std::string help = program.name;
  if (const std::vector<CLI::App*> chosen = app.get_subcommands(); !chosen.empty()) {
    absl::StrAppend(&help, " ", chosen.front()->get_name());
  } else if (const auto rest = app.remaining(); !rest.empty() && !rest.front().starts_with('-')) {
    problem = absl::StrCat("there is no command ", Quoted(rest.front()));
  }
  return UsageError(absl::StrCat(problem, "; see `", help, " --help`"));
}

}  // namespace outfeed::cli
