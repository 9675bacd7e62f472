#include "server/admin/tokens/valid_tokens.h"

#include <fstream>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {

std::string ListValidTokens(const storage::AccessRecord& record) {
  std::string text = "This server has tokens, and will not start without them.\n";
  for (const storage::TokenRecord& token : record.tokens()) {
    absl::StrAppend(&text, absl::BytesToHexString(token.digest()), "\n");
  }
  return text;
}

std::set<std::string> ReadValidTokens(const DataFolder& folder) {
  std::set<std::string> digests;
  std::ifstream file(folder.secured_mark_path());
  for (std::string line, digest; std::getline(file, line);) {
    if (absl::HexStringToBytes(line, &digest)) digests.insert(digest);
  }
  return digests;
}

absl::StatusOr<std::string> RevokeAllBut(const std::set<std::string>& valid, Store& store) {
  std::vector<std::string> names;
  OUTFEED_RETURN_IF_ERROR(UpdateRecord<storage::AccessRecord>(
      store, kCatalogPartition, Key(kAccessTag), [&](storage::AccessRecord& record) {
        names.clear();
        for (auto token = record.tokens().begin(); token != record.tokens().end();) {
          if (valid.contains(token->digest())) {
            ++token;
          } else {
            names.push_back(token->token().name());
            token = record.mutable_tokens()->erase(token);
          }
        }
        return absl::OkStatus();
      }));
  if (names.empty()) return "";
  return absl::StrCat("\nThese tokens ", valid.empty() ? "may have been" : "were",
                      " revoked since, so they were left out: ", absl::StrJoin(names, ", "), ".");
}

}  // namespace outfeed
