#ifndef OUTFEED_SERVER_BASE_GRANT_H_
#define OUTFEED_SERVER_BASE_GRANT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace outfeed {

// Each allows all that the ones before it do.
enum class Role { kRead = 1, kWrite = 2, kAdmin = 3 };

// "read", "write" or "admin".
std::string_view RoleName(Role role);

// What a caller may do.
struct Grant {
  // Of the server itself, and of everyone on a server that has no tokens.
  static const Grant& Everything();

  bool covers_all_projects() const { return projects.empty(); }
  // `name` is a project's ("speech") or a run's ("speech/baseline").
  bool Covers(std::string_view name) const;

  // These fail with PERMISSION_DENIED, and say what the token is for. They do not quote `name`,
  // which the caller may have no right to learn.
  absl::Status CheckRole(Role needed) const;
  absl::Status CheckCovers(std::string_view name) const;
  absl::Status CheckCoversAll() const;

  // Empty if there is no token.
  std::string token_name;
  Role role = Role::kRead;
  // Sorted. None stands for all.
  std::vector<std::string> projects;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_GRANT_H_
