#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/transport/sync.h"

namespace outfeed::cli {
namespace {

using State = SyncResult::State;

const char* OutcomeName(State state) {
  switch (state) {
    case State::kDelivered:
      return "delivered";
    case State::kInUse:
      return "in use";
    case State::kForAnotherServer:
      return "for another server";
    case State::kRunDeleted:
      return "run deleted";
    case State::kFailed:
      break;
  }
  return "failed";
}

class SyncCommand : public Command {
  Usage Describe() override {
    return {
        .name = "sync",
        .summary = "Deliver what ended or killed jobs left in their spools",
        .parameters =
            {
                Argument("SPOOL_DIR", "By default OUTFEED_SPOOL_DIR, or the user's state folder",
                         IntoPath(options_.spool_dir))
                    .Optional(),
                Option("--run", "RUN", "Only this run's spools", Into(options_.run)),
                Option("--wait", "DURATION", "How long to retry an absent server (default 1s)",
                       Into(options_.patience)),
            },
        .notes =
            "Each spool goes to the server that it was written for, and one in use is left\n"
            "alone. --server alone chooses that server's spools. With SPOOL_DIR it sends all\n"
            "in that folder there, whichever server they were written for.",
        .examples = {"outfeed sync", "outfeed sync /scratch/spool --server head-node:7411"},
    };
  }

  absl::Status Execute(const Context& context) override {
    options_.server = context.server;
    options_.redirect = !options_.spool_dir.empty();
    OUTFEED_ASSIGN_OR_RETURN(const auto results, Sync(options_));
    Table table({{"run", "Run"},
                 {"rank", "Rank"},
                 {"server", "Server"},
                 {"batches", "Batches"},
                 {"state", "State"},
                 {"losses", ""},
                 {"notices", ""},
                 {"error", ""},
                 {"folder", ""}},
                context.json);
    for (const SyncResult& result : results) {
      const bool known = !result.run.empty();
      table.Add({known ? result.run : Cell(), known ? result.rank : Cell(),
                 known ? result.server : Cell(), result.batches, OutcomeName(result.state),
                 Cell::Of("", Json::Array({result.losses.begin(), result.losses.end()})),
                 Cell::Of("", Json::Array({result.notices.begin(), result.notices.end()})),
                 result.error.ok() ? Cell() : result.error.message(), result.folder});
    }
    table.Finish("there is nothing to deliver");
    return Explain(results);
  }

  static absl::Status Explain(const std::vector<SyncResult>& results) {
    int failed = 0;
    bool left_some = false;
    absl::Status previous_error;
    std::set<std::string_view> said;
    for (const SyncResult& result : results) {
      for (const std::string& notice : result.notices) {
        if (said.insert(notice).second) PrintNotice(notice);
      }
      if (!result.losses.empty()) {
        PrintNotice(absl::StrCat(result.run, " has a gap: ", absl::StrJoin(result.losses, "; ")));
      }
      left_some |= result.state == State::kForAnotherServer;
      if (result.error.ok()) continue;
      ++failed;
      if (result.error != previous_error) PrintNotice(result.error.message());
      previous_error = result.error;
    }
    if (left_some) PrintNotice("to send another server's spools here, name their SPOOL_DIR too");
    if (failed == 0) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat(failed, " of ", results.size(),
                                               " spools could not be delivered, and were kept"));
  }

  SyncOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeSyncCommand() { return std::make_unique<SyncCommand>(); }

}  // namespace outfeed::cli
