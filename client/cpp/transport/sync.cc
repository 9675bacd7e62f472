#include "client/cpp/transport/sync.h"

#include <filesystem>
#include <map>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/base/environment.h"
#include "client/cpp/transport/connection.h"
#include "client/cpp/transport/sender.h"
#include "client/cpp/transport/spool_delivery.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using State = SyncResult::State;

constexpr absl::Duration kConnectTimeout = absl::Seconds(5);
constexpr int kMaxAborts = 5;

class Synchronizer {
 public:
  explicit Synchronizer(const SyncOptions& options) : options_(options) {}

  absl::StatusOr<State> Deliver(const FoundSpool& spool, SyncResult& result) {
    OUTFEED_RETURN_IF_ERROR(spool.header.status());
    result.run = spool.header->writer.run();
    result.rank = spool.header->writer.rank();
    result.server = spool.header->server;
    const bool elsewhere =
        !options_.server.empty() && !LeadToOneStore(options_.server, result.server);
    if (elsewhere && !options_.redirect) return State::kForAnotherServer;
    if (!options_.server.empty()) result.server = options_.server;

    OUTFEED_ASSIGN_OR_RETURN(const auto delivery,
                             SpoolDelivery::Claim(spool.folder, SpoolDelivery::Writers::kDeadOnly));
    if (delivery == nullptr) return State::kInUse;
    OUTFEED_ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Resolve(result.server, options_.token));
    endpoint.is_unnamed = result.server == kDefaultServer && !spool.header->server_is_named &&
                          options_.server.empty() &&
                          !LeadToOneStore(EnvironmentVariable("OUTFEED_SERVER"), kDefaultServer);
    absl::Status status = DeliverWithRetries(*delivery, endpoint);
    result.batches = delivery->acknowledged_batches();
    result.losses = delivery->TakeLosses();
    result.notices = delivery->TakeNotices();
    if (status.ok()) return State::kDelivered;
    // Another server may merely not know the run, which is no reason to destroy its data.
    if (!MeansRunDeleted(status) || elsewhere) return status;
    delivery->Discard();
    return State::kRunDeleted;
  }

 private:
  absl::Status DeliverWithRetries(SpoolDelivery& delivery, const Endpoint& endpoint) {
    const std::string server = endpoint.is_unnamed ? "" : endpoint.server;
    // A thousand ranks' spools must not each wait for the same dead server.
    OUTFEED_RETURN_IF_ERROR(unreachable_[server]);
    Sender sender(connections_.try_emplace(server, endpoint, kConnectTimeout).first->second);
    absl::Time deadline = absl::Now() + options_.patience;
    for (int aborts = 0;;) {
      const uint64_t before = delivery.acknowledged_batches();
      absl::Status status = delivery.Advance(sender);
      if (status.ok() || IsRefusal(status)) return status;
      if (delivery.acknowledged_batches() > before) deadline = absl::Now() + options_.patience;
      // A server that wants a new stream gets one, however little patience is left.
      const bool is_invited = absl::IsAborted(status) && ++aborts <= kMaxAborts;
      if (!is_invited && absl::Now() >= deadline) {
        if (!delivery.was_answered()) unreachable_[server] = status;
        return status;
      }
      sender.BackOff();
    }
  }

  const SyncOptions& options_;
  // By the server as it was named, if it was.
  std::map<std::string, Connection> connections_;
  std::map<std::string, absl::Status> unreachable_;
};

}  // namespace

absl::StatusOr<std::vector<SyncResult>> Sync(const SyncOptions& options) {
  const std::filesystem::path root = SpoolFolder::Root(options.spool_dir);
  if (std::error_code ignored;
      !options.spool_dir.empty() && !std::filesystem::is_directory(root, ignored)) {
    return absl::NotFoundError(absl::StrCat("there is no folder ", Quoted(options.spool_dir)));
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::vector<FoundSpool> spools, FindSpools(root));
  Synchronizer synchronizer(options);
  std::vector<SyncResult> results;
  for (const FoundSpool& spool : spools) {
    if (!options.run.empty() && spool.header.ok() && spool.header->writer.run() != options.run) {
      continue;
    }
    SyncResult result = {.folder = spool.folder.path()};
    const absl::StatusOr<State> state = synchronizer.Deliver(spool, result);
    result.state = state.value_or(State::kFailed);
    result.error = state.status();
    results.push_back(std::move(result));
  }
  return results;
}

}  // namespace outfeed
