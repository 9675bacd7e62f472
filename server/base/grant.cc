#include "server/base/grant.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace outfeed {
namespace {

absl::Status OutOfScope(const Grant& grant, std::string_view needed) {
  return absl::PermissionDeniedError(
      absl::StrFormat("this needs a token for %s, and the token \"%s\" is only for %s", needed,
                      grant.token_name, absl::StrJoin(grant.projects, ", ")));
}

}  // namespace

std::string_view RoleName(Role role) {
  return role == Role::kAdmin ? "admin" : role == Role::kWrite ? "write" : "read";
}

const Grant& Grant::Everything() {
  static const absl::NoDestructor<Grant> everything(Grant{.role = Role::kAdmin});
  return *everything;
}

bool Grant::Covers(std::string_view name) const {
  return covers_all_projects() ||
         std::binary_search(projects.begin(), projects.end(), name.substr(0, name.find('/')));
}

absl::Status Grant::CheckRole(Role needed) const {
  if (role >= needed) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrFormat("this needs the %s role, and the token \"%s\" has the %s role",
                      RoleName(needed), token_name, RoleName(role)));
}

absl::Status Grant::CheckCovers(std::string_view name) const {
  return Covers(name) ? absl::OkStatus() : OutOfScope(*this, "another project");
}

absl::Status Grant::CheckCoversAll() const {
  return covers_all_projects() ? absl::OkStatus() : OutOfScope(*this, "all projects");
}

}  // namespace outfeed
