#include "server/admin/tokens/token_store.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/admin/tokens/secret.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

using storage::AccessRecord;
using storage::TokenRecord;

constexpr size_t kMaxNameBytes = 64;
constexpr size_t kMaxProjectBytes = 510;
constexpr int kMaxProjects = 100;
// Every server reads the whole record twice a second. This holds about 10,000 usual tokens.
constexpr size_t kMaxRecordBytes = 1 << 20;
constexpr absl::Duration kLongestLifetime = absl::Hours(100 * 365 * 24);

absl::Status CheckSecured(const AccessRecord& record) {
  if (IsSecured(record)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this server has no tokens; start it with --secure, which makes the first one");
}

template <typename Change>
absl::Status Update(Store& store, Change change) {
  return UpdateRecord<AccessRecord>(store, kCatalogPartition, Key(kAccessTag), change);
}

const std::string& NameOf(const TokenRecord& record) { return record.token().name(); }

auto Find(AccessRecord& record, std::string_view name) {
  return std::ranges::find(*record.mutable_tokens(), name, NameOf);
}

void Add(const v1::AccessToken& token, std::string_view secret, AccessRecord& record) {
  TokenRecord& added = *record.add_tokens();
  *added.mutable_token() = token;
  added.set_digest(DigestOf(secret));
  std::sort(record.mutable_tokens()->pointer_begin(), record.mutable_tokens()->pointer_end(),
            [](const TokenRecord* a, const TokenRecord* b) { return NameOf(*a) < NameOf(*b); });
}

bool IsLastingAdmin(const TokenRecord& record) {
  const v1::AccessToken& token = record.token();
  return token.role() == v1::ACCESS_ROLE_ADMIN && token.projects().empty() &&
         !token.has_expire_time_ms();
}

absl::Status CheckWithin(const Grant& caller, const v1::AccessToken& token) {
  if (token.projects().empty()) return caller.CheckCoversAll();
  for (const std::string& project : token.projects()) {
    OUTFEED_RETURN_IF_ERROR(caller.CheckCovers(project));
  }
  return absl::OkStatus();
}

// The names of `first` and of all that descend from it, but not by way of one in `keep`. A name can
// be used again, so a token did not make one that is older than itself.
std::vector<std::string> LineOf(const v1::AccessToken& first, const AccessRecord& record,
                                const std::set<std::string>& keep) {
  std::multimap<std::string_view, const v1::AccessToken*> by_creator;
  for (const TokenRecord& each : record.tokens()) {
    if (&each.token() != &first) by_creator.emplace(each.token().creator(), &each.token());
  }
  std::vector<std::string> names;
  for (std::vector makers = {&first}; !makers.empty();) {
    const v1::AccessToken& maker = *makers.back();
    makers.pop_back();
    names.push_back(maker.name());
    const auto [begin, end] = by_creator.equal_range(maker.name());
    for (const auto& [creator, made] : std::ranges::subrange(begin, end)) {
      if (made->created_time_ms() >= maker.created_time_ms() && !keep.contains(made->name())) {
        makers.push_back(made);
      }
    }
  }
  return names;
}

absl::Status CheckRequest(const v1::CreateTokenRequest& request) {
  const std::string& name = request.name();
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("-_.@", c); };
  if (name.empty() || name.size() > kMaxNameBytes || !std::ranges::all_of(name, plain)) {
    return absl::InvalidArgumentError(absl::StrCat("the token's name ", Quoted(name),
                                                   " must be 1 to ", kMaxNameBytes,
                                                   " ASCII letters, digits and any of -_.@"));
  }
  if (request.role() == v1::ACCESS_ROLE_UNSPECIFIED || !v1::AccessRole_IsValid(request.role())) {
    return absl::InvalidArgumentError("the token needs a role: read, write or admin");
  }
  if (request.projects_size() > kMaxProjects) {
    return absl::InvalidArgumentError(absl::StrCat("the token has ", request.projects_size(),
                                                   " projects, past the limit of ", kMaxProjects));
  }
  for (const std::string& project : request.projects()) {
    if (project.empty() || project == "*" || project.size() > kMaxProjectBytes ||
        absl::StrContains(project, '/') || std::ranges::any_of(project, absl::ascii_iscntrl)) {
      return absl::InvalidArgumentError(absl::StrCat(
          Quoted(project), " is no project; give what precedes the slash in a run's name, ",
          "or no project for all of them"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<AccessRecord> ReadAccessRecord(Store& store) {
  OUTFEED_ASSIGN_OR_RETURN(auto stored,
                           GetRecord<AccessRecord>(store, kCatalogPartition, Key(kAccessTag)));
  // A record that has lost its contents must not pass for a store that asks for no tokens.
  if (stored.bytes.has_value() && !IsSecured(stored.record)) return Damaged("the list of tokens");
  return std::move(stored.record);
}

absl::Time ExpiryOf(const v1::AccessToken& token) {
  return token.has_expire_time_ms() ? absl::FromUnixMillis(token.expire_time_ms())
                                    : absl::InfiniteFuture();
}

absl::Status TokenStore::Secure() {
  return Update(store_, [this](AccessRecord& record) -> absl::Status {
    if (IsSecured(record)) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(const KeyPair authority, NewAuthority(clock_()));
    record.set_authority_certificate(authority.certificates);
    record.set_authority_key(authority.key);
    return absl::OkStatus();
  });
}

absl::StatusOr<bool> TokenStore::HasLastingAdmin() {
  OUTFEED_ASSIGN_OR_RETURN(const AccessRecord record, ReadAccessRecord(store_));
  return std::ranges::any_of(record.tokens(), IsLastingAdmin);
}

absl::StatusOr<bool> TokenStore::SetAdmin(std::string_view secret, bool replace) {
  v1::AccessToken token;
  token.set_name(kAdminName);
  token.set_role(v1::ACCESS_ROLE_ADMIN);
  token.set_created_time_ms(absl::ToUnixMillis(clock_()));
  bool set = false;
  OUTFEED_RETURN_IF_ERROR(Update(store_, [&](AccessRecord& record) -> absl::Status {
    OUTFEED_RETURN_IF_ERROR(CheckSecured(record));
    set = replace || std::ranges::none_of(record.tokens(), IsLastingAdmin);
    if (!set) return absl::OkStatus();
    if (const auto old = Find(record, kAdminName); old != record.mutable_tokens()->end()) {
      record.mutable_tokens()->erase(old);
    }
    Add(token, secret, record);
    return absl::OkStatus();
  }));
  return set;
}

absl::StatusOr<v1::AccessToken> TokenStore::Create(const Grant& caller,
                                                   const v1::CreateTokenRequest& request,
                                                   std::string_view secret) {
  OUTFEED_RETURN_IF_ERROR(CheckRequest(request));
  const absl::Time now = clock_();
  const std::set<std::string> projects(request.projects().begin(), request.projects().end());
  v1::AccessToken token;
  token.set_name(request.name());
  token.set_role(request.role());
  token.mutable_projects()->Assign(projects.begin(), projects.end());
  token.set_created_time_ms(absl::ToUnixMillis(now));
  token.set_creator(caller.token_name);
  if (request.lifetime_ms() != 0) {
    token.set_expire_time_ms(
        token.created_time_ms() +
        std::min<uint64_t>(request.lifetime_ms(), absl::ToInt64Milliseconds(kLongestLifetime)));
  }
  OUTFEED_RETURN_IF_ERROR(CheckWithin(caller, token));

  OUTFEED_RETURN_IF_ERROR(Update(store_, [&](AccessRecord& record) -> absl::Status {
    OUTFEED_RETURN_IF_ERROR(CheckSecured(record));
    const auto none = record.mutable_tokens()->end();
    const auto parent = Find(record, caller.token_name);
    if (parent == none) return absl::UnauthenticatedError("the token was revoked");
    // Whatever the servers' clocks say.
    token.set_created_time_ms(std::max(token.created_time_ms(), parent->token().created_time_ms()));
    if (ExpiryOf(parent->token()) < ExpiryOf(token)) {
      token.set_expire_time_ms(parent->token().expire_time_ms());
    }
    if (Find(record, token.name()) != none) {
      return absl::AlreadyExistsError(absl::StrCat("a token is already named ",
                                                   Quoted(token.name()),
                                                   "; revoke it, or choose another name"));
    }
    Add(token, secret, record);
    if (record.ByteSizeLong() <= kMaxRecordBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat("the list of tokens is at its limit of ",
                                                     kMaxRecordBytes, " bytes; revoke some"));
  }));
  return token;
}

absl::Status TokenStore::List(const Grant& caller, v1::ListTokensResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const AccessRecord record, ReadAccessRecord(store_));
  OUTFEED_RETURN_IF_ERROR(CheckSecured(record));
  for (const TokenRecord& each : record.tokens()) {
    if (CheckWithin(caller, each.token()).ok()) *response.add_tokens() = each.token();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> TokenStore::Revoke(const Grant& caller,
                                                            std::string_view name,
                                                            const std::set<std::string>& keep) {
  std::vector<std::string> revoked;
  OUTFEED_RETURN_IF_ERROR(Update(store_, [&](AccessRecord& record) -> absl::Status {
    OUTFEED_RETURN_IF_ERROR(CheckSecured(record));
    const auto found = Find(record, name);
    if (found == record.mutable_tokens()->end() || !CheckWithin(caller, found->token()).ok()) {
      return absl::NotFoundError(absl::StrCat("there is no token named ", Quoted(name),
                                              "; `outfeed token list` lists them"));
    }
    revoked = LineOf(found->token(), record, {});
    for (const std::string& kept : keep) {
      if (kept != name && std::ranges::count(revoked, kept) > 0) continue;
      return absl::InvalidArgumentError(absl::StrCat("there is no token ", Quoted(kept),
                                                     " that would go with ", Quoted(name),
                                                     ", so nothing was revoked"));
    }
    // Else a token could outlive the one that answers for it, unseen by whoever made that.
    if (const auto own = Find(record, caller.token_name);
        !keep.empty() && std::ranges::count(revoked, caller.token_name) > 0 &&
        !IsLastingAdmin(*own)) {
      return absl::PermissionDeniedError(absl::StrCat("this token would go with ", Quoted(name),
                                                      ", so it cannot choose which are kept"));
    }
    revoked = LineOf(found->token(), record, keep);
    for (const std::string& kept : keep) {
      v1::AccessToken& token = *Find(record, kept)->mutable_token();
      if (std::ranges::count(revoked, token.creator()) > 0)
        token.set_creator(found->token().creator());
    }
    const bool had_admin = std::ranges::any_of(record.tokens(), IsLastingAdmin);
    for (const std::string& each : revoked) record.mutable_tokens()->erase(Find(record, each));
    if (!had_admin || std::ranges::any_of(record.tokens(), IsLastingAdmin)) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "without ", Quoted(name), " and those that it made, there would be no admin token for all ",
        "projects that does not expire; create another first, and name it with --keep"));
  }));
  std::erase(revoked, name);
  std::ranges::sort(revoked);
  return revoked;
}

}  // namespace outfeed
