// The commands that list, describe and manage runs.

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/confirmation.h"
#include "client/cli/commands/run_parameters.h"
#include "client/cli/output/flat_config.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed::cli {
namespace {

std::string StateName(v1::RunState state) {
  return WordFor(v1::RunState_Name(state), "RUN_STATE_");
}

Cell TagsOf(const v1::Run& run) {
  return Cell::Of(absl::StrJoin(run.tags(), ", "),
                  Json::Array({run.tags().begin(), run.tags().end()}));
}

template <typename RunOrAttempt>
Json ConfigOf(const RunOrAttempt& owner) {
  return Json::Object(Json::ParseObject(owner.config_json()).value_or(Json::Members()));
}

Cell StopReasonOf(const v1::Run& run) { return run.has_stop() ? run.stop().reason() : Cell(); }

class RunsCommand : public Command {
  Usage Describe() override {
    std::vector<std::string> states;
    for (int state = 1; state <= v1::RunState_MAX; ++state) {
      states.push_back(StateName(static_cast<v1::RunState>(state)));
    }
    const Setter add_state = OneOf(states, [this](size_t index) {
      filter_.states.push_back(static_cast<v1::RunState>(index + 1));
    });
    const Setter add_config = [this](std::string_view word) {
      const size_t equals = word.find('=');
      if (equals == std::string_view::npos || equals == 0 || !IsUtf8(word)) {
        return absl::InvalidArgumentError(absl::StrCat(Quoted(word), " is not KEY=VALUE"));
      }
      filter_.config[std::string(word.substr(0, equals))] = word.substr(equals + 1);
      return absl::OkStatus();
    };
    return {
        .name = "runs",
        .summary = "List the runs",
        .parameters =
            {
                Argument("PATTERN", "Only names that match, with * and ?",
                         Into(filter_.name_pattern))
                    .Optional(),
                Option("--project", "NAME", "Only this project", Into(filter_.project)),
                Option("--state", "STATE", "Only in one of these: " + absl::StrJoin(states, ", "),
                       add_state)
                    .Repeated(),
                Option("--tag", "TAG", "Only with each of these tags", Into(filter_.tags))
                    .Repeated(),
                Option("--config", "KEY=VALUE",
                       "Only with these values; a key may be a.dotted.path", add_config)
                    .Repeated(),
            },
        .examples = {"outfeed runs", "outfeed runs 'speech/*' --state failed --state lost",
                     "outfeed runs --config optimizer.name=adam --config lr=0.003"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto runs, context.client.Runs(filter_));
    Table table({{"name", "Run"},
                 {"id", ""},
                 {"state", "State"},
                 {"attempt_count", "Attempts"},
                 {"created_time_ms", "Created (UTC)"},
                 {"updated_time_ms", "Updated (UTC)"},
                 {"tags", "Tags"},
                 {"stop_reason", ""},
                 {"config", ""}},
                context.json);
    for (const v1::Run& run : runs) {
      table.Add({run.name(), run.id(), StateName(run.state()), run.attempt_count(),
                 Cell::Time(run.created_time_ms()), Cell::Time(run.updated_time_ms()), TagsOf(run),
                 StopReasonOf(run), context.json ? Cell::Of("", ConfigOf(run)) : Cell()});
    }
    table.Finish("no runs were found");
    return absl::OkStatus();
  }

  RunFilter filter_;
};

class ShowCommand : public Command {
  Usage Describe() override {
    return {
        .name = "show",
        .summary = "Describe a run: its config, attempts, ranks and gaps, and why it failed",
        .parameters = {RunArgument(run_)},
        .examples = {"outfeed show speech/baseline"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const v1::GetRunResponse details, context.client.Details(run_));
    const v1::Run& run = details.run();
    const v1::Attempt& latest = LatestAttempt(details);
    const std::pair<Column, Cell> facts[] = {
        {{"name", "Run"}, run.name()},
        {{"id", "Id"}, run.id()},
        {{"state", "State"}, StateName(run.state())},
        {{"failed_rank", "First to fail"}, FailedRankOf(latest)},
        {{"failure", "Cause"}, UnlessEmpty(latest.failure())},
        {{"stop_reason", "Asked to stop"}, StopReasonOf(run)},
        {{"created_time_ms", "Created (UTC)"}, Cell::Time(run.created_time_ms())},
        {{"updated_time_ms", "Updated (UTC)"}, Cell::Time(run.updated_time_ms())},
        {{"tags", "Tags"}, TagsOf(run)},
        {{"superseded_count", "Superseded"}, details.superseded_count()},
        {{"gap_count", "Gaps"}, details.gap_count()},
    };
    std::pair<std::string, Table> sections[] = {{"attempts", Attempts(details, context.json)},
                                                {"config_changes", ConfigChanges(details)},
                                                {"ranks", Ranks(details)},
                                                {"gaps", Gaps(details)}};

    if (context.json) {
      Json::Members members;
      for (const auto& [column, cell] : facts) members.emplace_back(column.key, cell.ToJson());
      members.emplace_back("config", ConfigOf(run));
      for (const auto& [key, table] : sections) members.emplace_back(key, table.ToJson());
      PrintLine(Json::Object(members).text());
      return absl::OkStatus();
    }
    for (const auto& [column, cell] : facts) {
      if (cell.is_absent() || (column.key == "tags" && run.tags().empty())) continue;
      const std::string padding(15 - column.heading.size(), ' ');
      PrintLine(absl::StrCat(column.heading, padding, cell.ToText()));
    }
    Table config({{"", "Config"}, {"", "Value"}}, /*json=*/false);
    for (const auto& [key, value] : FlatConfig(run.config_json())) config.Add({key, value.text()});
    PrintSection(config);
    for (auto& [key, table] : sections) PrintSection(table);
    return absl::OkStatus();
  }

  static void PrintSection(Table& table) {
    if (!table.empty()) PrintLine();
    table.Finish();
  }

  static const v1::Attempt& LatestAttempt(const v1::GetRunResponse& details) {
    const v1::Attempt* latest = &v1::Attempt::default_instance();
    for (const v1::Attempt& attempt : details.attempts()) {
      if (IsShown(attempt, details)) latest = &attempt;
    }
    return *latest;
  }

  static Cell FailedRankOf(const v1::Attempt& attempt) {
    if (!attempt.has_failed_rank()) return {};
    return Cell::Of(absl::StrCat("rank ", attempt.failed_rank()), attempt.failed_rank());
  }

  static Table Attempts(const v1::GetRunResponse& details, bool json) {
    // People get these columns only where they say something.
    bool has_others = false, has_failure = false;
    for (const v1::Attempt& attempt : details.attempts()) {
      has_others |= !IsShown(attempt, details);
      has_failure |= attempt.has_failed_rank();
    }
    Table table({{"id", "Attempt"},
                 {"run", has_others ? "Run" : ""},
                 {"state", "State"},
                 {"start_time_ms", "Started (UTC)"},
                 {"world_size", "World size"},
                 {"restart_count", "Restart"},
                 {"resume_step", "Resume step"},
                 {"failed_rank", has_failure ? "First to fail" : ""},
                 {"failure", has_failure ? "Cause" : ""},
                 {"config", ""}},
                /*json=*/false);
    Json config = Json::Object({});
    for (const v1::Attempt& attempt : details.attempts()) {
      if (json && attempt.has_config_json()) config = ConfigOf(attempt);
      table.Add({attempt.id(), IsShown(attempt, details) ? details.run().name() : attempt.run(),
                 StateName(attempt.state()), Cell::Time(attempt.start_time_ms()),
                 attempt.world_size(), attempt.restart_count(),
                 attempt.has_resume_step() ? attempt.resume_step() : Cell(), FailedRankOf(attempt),
                 UnlessEmpty(attempt.failure()), Cell::Of("", config)});
    }
    return table;
  }

  static Table ConfigChanges(const v1::GetRunResponse& details) {
    Table table({{"attempt_id", "Changed by attempt"},
                 {"key", "Config"},
                 {"before", "From"},
                 {"after", "To"}},
                /*json=*/false);
    for (const v1::Attempt& attempt : details.attempts()) {
      for (const v1::ConfigChange& change : attempt.config_changes()) {
        table.Add({attempt.id(), change.key(), change.before(), change.after()});
      }
    }
    return table;
  }

  static Table Ranks(const v1::GetRunResponse& details) {
    Table table({{"attempt_id", "Attempt"},
                 {"rank", "Rank"},
                 {"state", "State"},
                 {"last_seen_time_ms", "Last seen (UTC)"},
                 {"host", "Host"},
                 {"pid", "PID"},
                 {"message", "Message"}},
                /*json=*/false);
    for (const v1::Attempt& attempt : details.attempts()) {
      for (const v1::RankStatus& rank : attempt.ranks()) {
        table.Add({attempt.id(), rank.rank(), StateName(rank.state()),
                   Cell::Time(rank.last_seen_time_ms()), rank.host(), rank.pid(), rank.message()});
      }
    }
    return table;
  }

  static Table Gaps(const v1::GetRunResponse& details) {
    Table table({{"attempt_id", "Gap in attempt"},
                 {"rank", "Rank"},
                 {"writer_id", ""},
                 {"first_number", "First batch"},
                 {"last_number", "Last batch"},
                 {"points", "Points"},
                 {"tensors", "Tensors"},
                 {"evaluations", "Evaluations"},
                 {"reason", "Reason"}},
                /*json=*/false);
    for (const v1::Gap& gap : details.gaps()) {
      table.Add({UnlessEmpty(gap.attempt_id()), gap.rank(), gap.writer_id(), gap.first_number(),
                 gap.last_number(), gap.points(), gap.tensors(), gap.evaluations(), gap.reason()});
    }
    return table;
  }

  std::string run_;
};

class StopCommand : public Command {
  Usage Describe() override {
    return {
        .name = "stop",
        .summary = "Ask a run's job to stop",
        .parameters = {RunArgument(run_),
                       Option("--reason", "TEXT", "Shown to the job", Into(reason_)),
                       Flag("--clear", "Withdraw the request", clear_).Excludes("--reason")},
        .notes =
            "The job sees the request as should_stop. It holds through restarts until it is\n"
            "withdrawn.",
        .examples = {"outfeed stop speech/baseline --reason 'the loss is flat'",
                     "outfeed stop speech/baseline --clear"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_RETURN_IF_ERROR(clear_ ? context.client.ClearStop(run_)
                                   : context.client.Stop(run_, reason_));
    return Confirm(context, run_ + (clear_ ? " is no longer asked to stop" : " is asked to stop"),
                   {{"run", run_}, {"stop_requested", !clear_}});
  }

  std::string run_;
  std::string reason_;
  bool clear_ = false;
};

class RenameCommand : public Command {
  Usage Describe() override {
    return {
        .name = "rename",
        .summary = "Rename a run, even while it is logged to",
        .parameters = {RunArgument(run_), Argument("NEW_NAME", "As project/name", Into(new_name_))},
        .examples = {"outfeed rename speech/test speech/baseline"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_RETURN_IF_ERROR(context.client.Rename(run_, new_name_));
    return Confirm(context, absl::StrCat("Renamed ", run_, " to ", new_name_),
                   {{"run", run_}, {"new_name", new_name_}});
  }

  std::string run_;
  std::string new_name_;
};

}  // namespace

std::unique_ptr<Command> MakeRunsCommand() { return std::make_unique<RunsCommand>(); }
std::unique_ptr<Command> MakeShowCommand() { return std::make_unique<ShowCommand>(); }
std::unique_ptr<Command> MakeStopCommand() { return std::make_unique<StopCommand>(); }
std::unique_ptr<Command> MakeRenameCommand() { return std::make_unique<RenameCommand>(); }

}  // namespace outfeed::cli
