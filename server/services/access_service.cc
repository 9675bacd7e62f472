#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "server/admin/tokens/secret.h"
#include "server/admin/tokens/token_store.h"
#include "server/base/log.h"
#include "server/services/services.h"
#include "status/macros.h"

namespace outfeed {
namespace {

absl::Status CreateToken(const TokenParts& parts, const Call& call,
                         const v1::CreateTokenRequest& request, v1::CreateTokenResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(*response.mutable_secret(), NewToken(parts.authority_der));
  OUTFEED_ASSIGN_OR_RETURN(
      *response.mutable_token(),
      TokenStore(parts.store, absl::Now).Create(call.grant(), request, response.secret()));
  const auto& projects = response.token().projects();
  LogInfo(absl::StrCat("the token \"", call.grant().token_name, "\" created \"", request.name(),
                       "\", with the ", RoleName(static_cast<Role>(request.role())), " role for ",
                       projects.empty() ? "all projects" : absl::StrJoin(projects, ", ")));
  // The secret must be handed over in any case, and the next reload makes up for a failure.
  parts.reload().IgnoreError();
  if (parts.store.shared()) absl::SleepFor(kMaxTokenStaleness);
  return absl::OkStatus();
}

absl::Status ListTokens(const TokenParts& parts, const Call& call, const v1::ListTokensRequest&,
                        v1::ListTokensResponse& response) {
  return TokenStore(parts.store, absl::Now).List(call.grant(), response);
}

absl::Status RevokeToken(const TokenParts& parts, const Call& call,
                         const v1::RevokeTokenRequest& request, v1::RevokeTokenResponse& response) {
  const std::string& name = request.name();
  OUTFEED_ASSIGN_OR_RETURN(
      const auto others,
      TokenStore(parts.store, absl::Now)
          .Revoke(call.grant(), name, {request.keep().begin(), request.keep().end()}));
  response.mutable_also_revoked()->Assign(others.begin(), others.end());
  LogInfo(absl::StrCat("the token \"", call.grant().token_name, "\" revoked \"", name, "\"",
                       others.empty() ? "" : ", and with it ", absl::StrJoin(others, ", ")));
  return parts.reload();
}

}  // namespace

void AddTokenMethods(const TokenParts& parts, WorkPool& pool, MethodTable& table) {
  table.Add(pool, parts, CreateToken).OnOwnProjects(Role::kAdmin);
  table.Add(pool, parts, ListTokens).OnOwnProjects(Role::kAdmin);
  table.Add(pool, parts, RevokeToken).OnOwnProjects(Role::kAdmin);
}

}  // namespace outfeed
