#include "server/services/access_service.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "server/admin/tokens/secret.h"
#include "server/admin/tokens/token_store.h"
#include "server/base/log.h"
#include "status/macros.h"

namespace outfeed {
namespace {

absl::Status Create(Store& store, const ReloadTokens& reload, std::string_view authority_der,
                    const Call& call, const v1::CreateTokenRequest& request,
                    v1::CreateTokenResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(*response.mutable_secret(), NewToken(authority_der));
  OUTFEED_ASSIGN_OR_RETURN(
      *response.mutable_token(),
      TokenStore(store, absl::Now).Create(call.grant(), request, response.secret()));
  const auto& projects = response.token().projects();
  LogInfo(absl::StrCat("the token \"", call.grant().token_name, "\" created \"", request.name(),
                       "\", with the ", RoleName(static_cast<Role>(request.role())), " role for ",
                       projects.empty() ? "all projects" : absl::StrJoin(projects, ", ")));
  // The secret must be handed over in any case, and the next reload makes up for a failure.
  reload().IgnoreError();
  if (store.shared()) absl::SleepFor(kMaxTokenStaleness);
  return absl::OkStatus();
}

absl::Status Revoke(Store& store, const ReloadTokens& reload, const Call& call,
                    const std::string& name) {
  OUTFEED_RETURN_IF_ERROR(TokenStore(store, absl::Now).Revoke(call.grant(), name));
  LogInfo(absl::StrCat("the token \"", call.grant().token_name, "\" revoked \"", name, "\""));
  return reload();
}

}  // namespace

void AddTokenMethods(Store& store, const ReloadTokens& reload, const std::string& authority_der,
                     WorkPool& pool, MethodTable& table) {
  const auto create = [&store, reload, authority_der](const Call& call, const auto& request,
                                                      auto& response) {
    return Create(store, reload, authority_der, call, request, response);
  };
  const auto list = [&store](const Call& call, const auto&, auto& response) {
    return TokenStore(store, absl::Now).List(call.grant(), response);
  };
  const auto revoke = [&store, reload](const Call& call, const auto& request, auto&) {
    return Revoke(store, reload, call, request.name());
  };
  table.AddUnary<v1::CreateTokenRequest, v1::CreateTokenResponse>(pool, create)
      .OnOwnProjects(Role::kAdmin);
  table.AddUnary<v1::ListTokensRequest, v1::ListTokensResponse>(pool, list)
      .OnOwnProjects(Role::kAdmin);
  table.AddUnary<v1::RevokeTokenRequest, v1::RevokeTokenResponse>(pool, revoke)
      .OnOwnProjects(Role::kAdmin);
}

}  // namespace outfeed
