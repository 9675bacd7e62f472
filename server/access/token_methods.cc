#include "server/access/token_methods.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "server/access/secret.h"
#include "server/access/token_book.h"
#include "server/log/log.h"
#include "status/macros.h"

namespace outfeed {
namespace {

absl::Status Create(Store& store, Gate& gate, std::string_view authority_der, const Call& call,
                    const v1::CreateTokenRequest& request, v1::CreateTokenResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(*response.mutable_secret(), NewToken(authority_der));
  OUTFEED_ASSIGN_OR_RETURN(
      *response.mutable_token(),
      TokenBook(store, absl::Now).Create(call.grant(), request, response.secret()));
  const auto& projects = response.token().projects();
  LogInfo(absl::StrCat("the token \"", call.grant().token_name, "\" created \"", request.name(),
                       "\", with the ", RoleName(static_cast<Role>(request.role())), " role for ",
                       projects.empty() ? "all projects" : absl::StrJoin(projects, ", ")));
  // The secret must be handed over in any case, and the next reload makes up for a failure.
  gate.Reload().IgnoreError();
  if (store.shared()) absl::SleepFor(Gate::kMaxStaleness);
  return absl::OkStatus();
}

absl::Status Revoke(Store& store, Gate& gate, const Call& call, const std::string& name) {
  OUTFEED_RETURN_IF_ERROR(TokenBook(store, absl::Now).Revoke(call.grant(), name));
  LogInfo(absl::StrCat("the token \"", call.grant().token_name, "\" revoked \"", name, "\""));
  return gate.Reload();
}

}  // namespace

void AddTokenMethods(Store& store, Gate& gate, const std::string& authority_der, WorkPool& pool,
                     MethodTable& table) {
  const auto create = [&store, &gate, authority_der](const Call& call, const auto& request,
                                                     auto& response) {
    return Create(store, gate, authority_der, call, request, response);
  };
  const auto list = [&store](const Call& call, const auto&, auto& response) {
    return TokenBook(store, absl::Now).List(call.grant(), response);
  };
  const auto revoke = [&store, &gate](const Call& call, const auto& request, auto&) {
    return Revoke(store, gate, call, request.name());
  };
  table.AddUnary<v1::CreateTokenRequest, v1::CreateTokenResponse>("CreateToken", pool, create)
      .OnOwnProjects(Role::kAdmin);
  table.AddUnary<v1::ListTokensRequest, v1::ListTokensResponse>("ListTokens", pool, list)
      .OnOwnProjects(Role::kAdmin);
  table.AddUnary<v1::RevokeTokenRequest, v1::RevokeTokenResponse>("RevokeToken", pool, revoke)
      .OnOwnProjects(Role::kAdmin);
}

}  // namespace outfeed
