#include "server/admin/tokens/valid_tokens.h"

#include <fstream>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/store/layout.h"
#include "server/store/record.h"
#include "status/macros.h"

namespace outfeed {

std::string ListValidTokens(const storage::AccessRecord& record) {
  std::string text = "This server has tokens, and will not start without them.\n";
  for (const storage::TokenRecord& token : record.tokens()) {
    absl::StrAppend(&text, absl::BytesToHexString(token.digest()), "\n");
  }
  return text;
}

std::set<std::string> ReadDigests(const std::string& path) {
  std::set<std::string> digests;
  std::ifstream file(path);
  for (std::string line, digest; std::getline(file, line);) {
    if (!line.empty() && absl::HexStringToBytes(line, &digest)) digests.insert(digest);
  }
  return digests;
}

absl::StatusOr<std::vector<std::string>> RevokeEach(
    absl::FunctionRef<bool(const std::string& digest)> chosen, Store& store) {
  std::vector<std::string> names;
  OUTFEED_RETURN_IF_ERROR(UpdateRecord<storage::AccessRecord>(
      store, kCatalogPartition, Key(kAccessTag), [&](storage::AccessRecord& record) {
        names.clear();
        for (auto token = record.tokens().begin(); token != record.tokens().end();) {
          if (!chosen(token->digest())) {
            ++token;
          } else {
            names.push_back(token->token().name());
            token = record.mutable_tokens()->erase(token);
          }
        }
        return absl::OkStatus();
      }));
  return names;
}

absl::StatusOr<std::string> RevokeAllBut(const std::set<std::string>& valid, Store& store) {
  const auto is_unlisted = [&](const std::string& digest) { return !valid.contains(digest); };
  OUTFEED_ASSIGN_OR_RETURN(const auto names, RevokeEach(is_unlisted, store));
  if (names.empty()) return "";
  return absl::StrCat("\nThese tokens ", valid.empty() ? "may have been" : "were",
                      " revoked since, so they were left out: ", absl::StrJoin(names, ", "), ".");
}

}  // namespace outfeed
