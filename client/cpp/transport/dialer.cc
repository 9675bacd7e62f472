#include "client/cpp/transport/dialer.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <random>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/cpp/transport/connection.h"
#include "client/cpp/transport/tls.h"
#include "client/cpp/transport/trust.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub_callback.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"
#include "openssl/crypto.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr int kMaxResponseBytes = 1 << 30;
// How soon a quiet server is pinged, and how long it has to answer. It cuts off a client that pings
// more often than every 5 seconds.
struct Keepalive {
  int interval_ms;
  int timeout_ms;
};
constexpr Keepalive kKeepalive = {20'000, 20'000};
constexpr Keepalive kKeepaliveOfList = {6'000, 4'000};
// For a server to answer, where another could be tried.
constexpr absl::Duration kConnectTimeoutOfList = absl::Seconds(5);
constexpr absl::Duration kPollInterval = absl::Milliseconds(20);
constexpr char kShuffled[] =
    R"({"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]})";
// A HealthCheckResponse.
constexpr std::string_view kNotServing = "\x08\x02";

// The process that first used gRPC, or 0.
std::atomic<pid_t> grpc_process = 0;

bool IsName(const std::string& address) {
  in_addr ignored;
  return !address.starts_with('[') &&
         inet_pton(AF_INET, address.substr(0, address.rfind(':')).c_str(), &ignored) != 1;
}

UnaryReply AskHealth(const Dialer::Link& link, absl::Duration timeout, Dialer::GiveUp give_up) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  return CallUnary(link, context, "/grpc.health.v1.Health/Check", grpc::Slice(), give_up);
}

// A connection that was made and then broken at once means that the two ends disagree about TLS.
absl::Status Unreachable(std::string_view server, bool uses_tls, std::string_view failure) {
  const bool broken = std::ranges::any_of(
      std::array{"handshake", "ssl", "peer", "socket closed", "end of tcp", "broken pipe"},
      [&](const char* sign) { return absl::StrContainsIgnoreCase(failure, sign); });
  if (broken && uses_tls) {
    return absl::UnavailableError(
        absl::StrCat("TLS with the server at ", server, " failed (", failure,
                     "); check that it uses TLS, that OUTFEED_TOKEN or OUTFEED_TLS_CA is for it, "
                     "and whether it wants OUTFEED_TLS_CERT"));
  }
  return absl::UnavailableError(absl::StrCat(
      "no Outfeed server answers at ", server,
      "; check that outfeed-server is running and that this is its gRPC address",
      broken ? "; if it uses TLS, set OUTFEED_TOKEN to one of its tokens, or set OUTFEED_TLS_CA"
             : ""));
}

absl::StatusOr<Dialer::Link> NewLink(const std::string& address, std::string_view token,
                                     Keepalive keepalive) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive.interval_ms);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive.timeout_ms);
  // While gRPC's own pings for flow control are unanswered, only this applies.
  arguments.SetInt("grpc.http2.ping_timeout_ms", keepalive.timeout_ms);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetServiceConfigJSON(kShuffled);
  if (Endpoint{address}.IsLoopback()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  OUTFEED_ASSIGN_OR_RETURN(const std::optional<ClientTls> tls, ReadClientTls(token));
  if (tls && !tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  // gRPC's threads may outlive main, and must not meet OpenSSL freeing its state at exit.
  if (tls) OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  const auto credentials =
      tls ? grpc::SslCredentials({tls->authorities, tls->key, tls->certificate})
          : grpc::InsecureChannelCredentials();
  return Dialer::Link{grpc::CreateCustomChannel("dns:///" + address, credentials, arguments),
                      address, tls.has_value()};
}

}  // namespace

grpc::Slice Flatten(const grpc::ByteBuffer& message) {
  grpc::Slice whole;
  const bool is_read =
      message.TrySingleSlice(&whole).ok() || message.DumpToSingleSlice(&whole).ok();
  return is_read ? whole : grpc::Slice();
}

UnaryReply CallUnary(const Dialer::Link& link, grpc::ClientContext& context,
                     const std::string& method, const grpc::Slice& request,
                     Dialer::GiveUp give_up) {
  const grpc::ByteBuffer sent(&request, 1);
  grpc::ByteBuffer received;
  grpc::Status status;
  absl::Notification done;
  grpc::GenericStubCallback(link.channel)
      .UnaryCall(&context, method, {}, &sent, &received, [&](const grpc::Status& result) {
        status = result;
        done.Notify();
      });
  while (!done.WaitForNotificationWithTimeout(kPollInterval)) {
    if (give_up()) context.TryCancel();
  }
  return {status, Flatten(received)};
}

Dialer::Dialer(Endpoint endpoint, absl::Duration connect_timeout)
    : endpoint_(std::move(endpoint)),
      addresses_(SplitAddresses(endpoint_.server)),
      has_choice_(addresses_.size() > 1 || IsName(addresses_.front())),
      connect_timeout_(addresses_.size() > 1 ? std::min(connect_timeout, kConnectTimeoutOfList)
                                             : connect_timeout),
      index_(std::random_device()() % addresses_.size()) {}

Dialer::~Dialer() {
  // Even destroying a channel would wait for threads that a forked process does not have.
  if (!Connection::IsPossible()) absl::NoDestructor<Link> kept(std::move(link_));
}

bool Connection::IsPossible() {
  const pid_t process = grpc_process;
  return process == 0 || process == getpid();
}

absl::StatusOr<Dialer::Link> Dialer::Current() {
  if (!Connection::IsPossible()) {
    return absl::FailedPreconditionError(
        "this process was forked from one that had used gRPC, so it cannot reach the server; "
        "call from the parent, or from a process started with exec");
  }
  grpc_process = getpid();
  absl::ReleasableMutexLock lock(mutex_);
  // A channel that has failed would go on failing until its own backoff ended.
  if (link_.channel == nullptr ||
      link_.channel->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    OUTFEED_ASSIGN_OR_RETURN(link_, NewLink(addresses_[index_], endpoint_.token,
                                            addresses_.size() > 1 ? kKeepaliveOfList : kKeepalive));
  }
  Link link = link_;
  lock.Release();
  // Before each call, since a channel dials again by itself.
  OUTFEED_RETURN_IF_ERROR(Check(link));
  return link;
}

absl::Status Dialer::Check(const Link& link) {
  absl::Status status = link.uses_tls ? absl::OkStatus() : CheckUsableWithoutTls(endpoint_);
  if (!status.ok()) Abandon(link);
  return status;
}

void Dialer::Abandon(const Link& link) {
  // A channel that has failed goes on dialling, and would reach whoever takes the port next.
  if (!has_choice_ && !endpoint_.is_unnamed) return;
  const absl::MutexLock lock(mutex_);
  if (link_.channel != link.channel) return;
  link_ = {};
  index_ = (index_ + 1) % addresses_.size();
}

absl::Status Dialer::AwaitConnection(const Link& link, GiveUp give_up) const {
  const absl::Time deadline = absl::Now() + connect_timeout_;
  while (true) {
    const grpc_connectivity_state state = link.channel->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return absl::OkStatus();
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      // gRPC tells the cause only to a call, which fails at once.
      return Unreachable(endpoint_.server, link.uses_tls,
                         AskHealth(link, absl::Seconds(1), give_up).status.error_message());
    }
    if (absl::Now() >= deadline || give_up()) {
      return Unreachable(endpoint_.server, link.uses_tls, "");
    }
    link.channel->WaitForStateChange(state, absl::ToChronoTime(absl::Now() + kPollInterval));
  }
}

absl::StatusOr<Dialer::Link> Dialer::Connect(GiveUp give_up) {
  OUTFEED_ASSIGN_OR_RETURN(Link link, Current());
  if (link.channel->GetState(false) == GRPC_CHANNEL_READY) return link;
  return Search(kThoroughDraws, give_up);
}

absl::StatusOr<Dialer::Link> Dialer::Search(int draws, GiveUp give_up) {
  absl::StatusOr<Link> best = Unreachable(endpoint_.server, false, "");
  bool name_answered = false;
  for (size_t tried = 0; tried < addresses_.size() * (name_answered ? draws : 1); ++tried) {
    if (tried > 0 && give_up()) break;
    OUTFEED_ASSIGN_OR_RETURN(Link link, Current());
    if (const absl::Status up = AwaitConnection(link, give_up); !up.ok()) {
      if (!best.ok()) best = up;
    } else if (!has_choice_) {
      OUTFEED_RETURN_IF_ERROR(Check(link));  // The port may have changed hands during the dial.
      return link;
    } else {
      const UnaryReply health = AskHealth(link, connect_timeout_, give_up);
      const grpc::StatusCode code = health.status.error_code();
      const bool silent = code == grpc::UNAVAILABLE || code == grpc::DEADLINE_EXCEEDED;
      if (!silent && !std::ranges::equal(health.message, kNotServing)) return link;
      // The call then gets the server's own account of what is wrong.
      if (!silent) best = link;
      name_answered |= !silent && IsName(link.address);
    }
    Abandon(link);
  }
  return best;
}

}  // namespace outfeed
