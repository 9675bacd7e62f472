#include "server/transport/auth/authenticator.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/admin/tokens/secret.h"
#include "server/admin/tokens/token_store.h"
#include "server/base/metrics.h"
#include "status/macros.h"

namespace outfeed {
namespace {

const metrics::Gauge kOpenStreams("outfeed_open_streams", "Open ingest and decoding streams.");
const metrics::Gauge kStreamLimit("outfeed_open_streams_limit",
                                  "The most streams that may be open.");

// A role that a later release added is taken as the least.
Role RoleOf(v1::AccessRole role) {
  if (role == v1::ACCESS_ROLE_ADMIN) return Role::kAdmin;
  return role == v1::ACCESS_ROLE_WRITE ? Role::kWrite : Role::kRead;
}

absl::Status CheckOwnUser(const Credentials& credentials) {
  const absl::StatusOr<uid_t> user = OwnerOfConnection(credentials.from, credentials.to);
  if (!user.ok()) {
    return absl::UnavailableError(
        absl::StrCat("this server serves only its own user, and cannot tell who calls: ",
                     user.status().message()));
  }
  if (IsSelfOrRoot(*user)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "this server serves only its own user (uid ", geteuid(), ") and root, not uid ", *user,
      "; start one of your own on other ports, or have it shared with --secure"));
}

}  // namespace

Authenticator::Authenticator(Store* store, Audience audience, StreamLimits limits, Clock clock,
                             std::optional<RevokedTokens> revoked)
    : store_(store), audience_(audience), clock_(std::move(clock)), revoked_(std::move(revoked)) {
  SetLimits(limits);
}

void Authenticator::SetLimits(StreamLimits limits) {
  absl::MutexLock lock(mutex_);
  limits_ = limits;
  kStreamLimit.Set(limits.in_all);
}

absl::Status Authenticator::Reload() {
  absl::Status read = store_ == nullptr ? absl::OkStatus() : ReadTokens();
  EndLapsedStreams();
  return read;
}

absl::Status Authenticator::ReadTokens() {
  absl::MutexLock reloading(reload_mutex_);
  const absl::Time began = clock_();
  OUTFEED_ASSIGN_OR_RETURN(const storage::AccessRecord record,
                           revoked_ ? revoked_->ReadOthers(*store_) : ReadAccessRecord(*store_));
  absl::flat_hash_map<std::string, Holder> holders;
  for (const storage::TokenRecord& each : record.tokens()) {
    const v1::AccessToken& token = each.token();
    Grant grant = {
        token.name(), RoleOf(token.role()), {token.projects().begin(), token.projects().end()}};
    holders[each.digest()] = {std::make_shared<Grant>(std::move(grant)), ExpiryOf(token)};
  }
  absl::MutexLock lock(mutex_);
  holders_.swap(holders);
  requires_tokens_ |= IsSecured(record);
  read_time_ = began;
  return absl::OkStatus();
}

void Authenticator::EndLapsedStreams() {
  std::vector<std::pair<Streams, absl::Status>> lapsed;
  {
    absl::ReaderMutexLock lock(mutex_);
    for (const auto& [digest, streams] : streams_) {
      if (const auto caller = Identify(digest); !caller.ok())
        lapsed.emplace_back(streams, caller.status());
    }
  }
  for (const auto& [streams, status] : lapsed) {
    for (const auto& [number, end] : streams) end(status);
  }
}

bool Authenticator::requires_tokens() const {
  absl::ReaderMutexLock lock(mutex_);
  return requires_tokens_;
}

absl::StatusOr<Caller> Authenticator::Identify(std::string_view digest) const {
  if (!requires_tokens_) return Caller{{std::shared_ptr<void>(), &Grant::Everything()}};
  if (digest.empty()) return absl::UnauthenticatedError("no token was sent");
  const absl::Time now = clock_();
  const auto holder = holders_.find(digest);
  if (holder == holders_.end()) {
    if (store_->shared() && now - read_time_ > kMaxTokenStaleness) {
      return absl::UnavailableError("this server cannot read the tokens just now; try again");
    }
    return absl::UnauthenticatedError("the token is unknown, or was revoked");
  }
  const auto& [grant, expiry] = holder->second;
  if (now >= expiry) {
    return absl::UnauthenticatedError(
        absl::StrCat("the token \"", grant->token_name, "\" expired at ",
                     absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", expiry, absl::UTCTimeZone())));
  }
  return Caller{grant, std::string(digest)};
}

absl::StatusOr<Caller> Authenticator::Admit(const Credentials& credentials,
                                            const Access& access) const {
  if (audience_ == Audience::kOwnUser && !requires_tokens()) {
    OUTFEED_RETURN_IF_ERROR(CheckOwnUser(credentials));
  }
  const std::string digest = credentials.token.empty() ? "" : DigestOf(credentials.token);
  absl::ReaderMutexLock lock(mutex_);
  OUTFEED_ASSIGN_OR_RETURN(Caller caller, Identify(digest));
  if (!requires_tokens_) return caller;
  if (access.scope == Access::Scope::kUndeclared) {
    return absl::PermissionDeniedError("this method does not say who may call it, so nobody may");
  }
  OUTFEED_RETURN_IF_ERROR(caller.grant->CheckRole(access.role));
  if (access.scope == Access::Scope::kServer)
    OUTFEED_RETURN_IF_ERROR(caller.grant->CheckCoversAll());
  return caller;
}

absl::Status Authenticator::Recheck(const Caller& caller) const {
  absl::ReaderMutexLock lock(mutex_);
  return Identify(caller.digest).status();
}

absl::StatusOr<std::shared_ptr<void>> Authenticator::HoldStream(
    const Caller& caller, std::function<void(absl::Status)> end) {
  absl::MutexLock lock(mutex_);
  if (open_streams_ >= limits_.in_all) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server has its limit of ", limits_.in_all,
                     " streams open (max_streams); try again later"));
  }
  Streams& streams = streams_[caller.digest];
  if (requires_tokens_ && streams.size() >= limits_.per_token) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the token \"", caller.grant->token_name, "\" has its limit of ",
                     limits_.per_token, " streams open (max_streams_per_token); try again later"));
  }
  const uint64_t number = ++last_stream_;
  streams[number] = std::move(end);
  kOpenStreams.Set(++open_streams_);
  return std::shared_ptr<void>(
      this, [this, digest = caller.digest, number](void*) { Release(digest, number); });
}

void Authenticator::Release(const std::string& digest, uint64_t stream) {
  absl::MutexLock lock(mutex_);
  Streams& streams = streams_[digest];
  streams.erase(stream);
  if (streams.empty()) streams_.erase(digest);
  kOpenStreams.Set(--open_streams_);
}

}  // namespace outfeed
