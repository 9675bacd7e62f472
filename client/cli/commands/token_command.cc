#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "formats/text/quote.h"
#include "outfeed/v1/access.pb.h"

namespace outfeed::cli {
namespace {

// In the order of their numbers, from 1.
std::vector<std::string> RoleNames() { return {"read", "write", "admin"}; }

std::string RoleOf(const v1::AccessToken& token) {
  const std::vector<std::string> names = RoleNames();
  const size_t index = token.role() - 1;
  return index < names.size() ? names[index] : "unknown";
}

Cell ProjectsOf(const v1::AccessToken& token) {
  const auto& projects = token.projects();
  return Cell::Of(projects.empty() ? "(all)" : absl::StrJoin(projects, ", "),
                  Json::Array({projects.begin(), projects.end()}));
}

Cell ExpiryOf(const v1::AccessToken& token) {
  return token.has_expire_time_ms() ? Cell::Time(token.expire_time_ms()) : Cell();
}

// Tokens last for days, which the usual durations cannot say.
Setter IntoLifetime(std::optional<absl::Duration>& target) {
  return [&target](std::string_view word) {
    if (uint32_t days = 0; word.ends_with('d') &&
                           absl::SimpleAtoi(word.substr(0, word.size() - 1), &days) && days > 0) {
      target = absl::Hours(24) * days;
      return absl::OkStatus();
    }
    if (absl::ParseDuration(word, &target.emplace()) && *target >= absl::Milliseconds(1)) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(word), " is not a duration such as 90d or 12h"));
  };
}

class TokenCommand : public Command {
  enum class Action { kCreate, kList, kRevoke };

  Usage Describe() override {
    const auto choose_action = [this](size_t i) { action_ = static_cast<Action>(i); };
    const auto choose_role = [this](size_t i) { role_ = static_cast<v1::AccessRole>(i + 1); };
    return {
        .name = "token",
        .summary = "Create, list or revoke the server's tokens",
        .parameters =
            {
                Argument("ACTION", "create, list or revoke",
                         OneOf({"create", "list", "revoke"}, choose_action)),
                Argument("NAME", "Whom or what the token is for", Into(name_)).Optional(),
                Option("--role", "read|write|admin", "What a new token may do",
                       OneOf(RoleNames(), choose_role)),
                Option("--project", "PROJECT", "Where it may do it (default all); may be repeated",
                       Into(projects_))
                    .Repeated(),
                Option("--expires", "DURATION", "How long it lasts, such as 90d (default for ever)",
                       IntoLifetime(lifetime_)),
                Option("--keep", "NAME",
                       "A token that is not to go with the one that made it; may be repeated",
                       Into(keep_))
                    .Repeated(),
            },
        .notes =
            "It needs an admin token in OUTFEED_TOKEN. `outfeed-server --secure` writes the first\n"
            "to admin-token in its data folder. A new token is printed once, and cannot be shown\n"
            "again. Revoking one also revokes those that it made, and ends their open streams.",
        .examples = {"outfeed token create trainer --role write --project speech --expires 90d",
                     "outfeed token create prometheus --role read", "outfeed token list",
                     "outfeed token revoke trainer"},
    };
  }

  absl::Status Execute(const Context& context) override {
    if (action_ != Action::kCreate && (role_ || lifetime_ || !projects_.empty())) {
      return UsageError("--role, --project and --expires are only for `outfeed token create`");
    }
    if (action_ != Action::kRevoke && !keep_.empty()) {
      return UsageError("--keep is only for `outfeed token revoke`");
    }
    if (action_ == Action::kList) {
      return name_.empty() ? List(context) : UsageError("`outfeed token list` takes no NAME");
    }
    if (name_.empty()) return UsageError("NAME is required; see `outfeed token --help`");
    return action_ == Action::kCreate ? Create(context) : Revoke(context);
  }

  absl::Status Create(const Context& context) const {
    if (!role_) return UsageError("--role is required: read, write or admin");
    v1::CreateTokenRequest request;
    request.set_name(name_);
    request.set_role(*role_);
    request.mutable_projects()->Assign(projects_.begin(), projects_.end());
    if (lifetime_) request.set_lifetime_ms(absl::ToInt64Milliseconds(*lifetime_));
    v1::CreateTokenResponse response;
    OUTFEED_RETURN_IF_ERROR(
        context.client.Call("/outfeed.v1.AccessService/CreateToken", request, response));
    const v1::AccessToken& token = response.token();
    PrintLine(context.json ? Json::Object({{"name", token.name()},
                                           {"role", RoleOf(token)},
                                           {"projects", ProjectsOf(token).ToJson()},
                                           {"expire_time_ms", ExpiryOf(token).ToJson()},
                                           {"token", response.secret()}})
                                 .text()
                           : Printable(response.secret()));
    return absl::OkStatus();
  }

  static absl::Status List(const Context& context) {
    v1::ListTokensResponse response;
    OUTFEED_RETURN_IF_ERROR(context.client.Call("/outfeed.v1.AccessService/ListTokens",
                                                v1::ListTokensRequest(), response));
    Table table({{"name", "Name"},
                 {"role", "Role"},
                 {"projects", "Projects"},
                 {"created_time_ms", "Created (UTC)"},
                 {"creator", "By"},
                 {"expire_time_ms", "Expires (UTC)"}},
                context.json);
    for (const v1::AccessToken& token : response.tokens()) {
      table.Add({token.name(), RoleOf(token), ProjectsOf(token),
                 Cell::Time(token.created_time_ms()), UnlessEmpty(token.creator()),
                 ExpiryOf(token)});
    }
    table.Finish();
    return absl::OkStatus();
  }

  absl::Status Revoke(const Context& context) const {
    v1::RevokeTokenRequest request;
    request.set_name(name_);
    request.mutable_keep()->Assign(keep_.begin(), keep_.end());
    v1::RevokeTokenResponse response;
    OUTFEED_RETURN_IF_ERROR(
        context.client.Call("/outfeed.v1.AccessService/RevokeToken", request, response));
    const auto& others = response.also_revoked();
    PrintLine(context.json
                  ? Json::Object({{"name", name_},
                                  {"revoked", true},
                                  {"also_revoked", Json::Array({others.begin(), others.end()})}})
                        .text()
                  : Printable(absl::StrCat("Revoked ", name_,
                                           others.empty() ? "" : ", and those that it made: ",
                                           absl::StrJoin(others, ", "))));
    return absl::OkStatus();
  }

  Action action_ = Action::kList;
  std::string name_;
  std::optional<v1::AccessRole> role_;
  std::vector<std::string> projects_;
  std::vector<std::string> keep_;
  std::optional<absl::Duration> lifetime_;
};

}  // namespace

std::unique_ptr<Command> MakeTokenCommand() { return std::make_unique<TokenCommand>(); }

}  // namespace outfeed::cli
