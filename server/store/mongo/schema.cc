#include "server/store/mongo/schema.h"

#include <cstdint>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "status/macros.h"

namespace outfeed::mongo {
namespace {

// MongoDB plans a scan of the index for each range, and merges them.
constexpr size_t kRangesPerFilter = 256;
// That of MongoDB 7.0. In earlier releases a new primary could serve stale majority reads, and
// mongos could hide a write concern error behind a duplicate key.
constexpr int64_t kOldestWireVersion = 21;

absl::Status Shard(Session& session, const std::string& database) {
  const absl::StatusOr<Document> stats = session.Command(Document("collStats", kCollection));
  if (stats.ok() && NumberOf(*stats->get(), "sharded") == 1) return absl::OkStatus();

  // A collection that has documents needs the index first.
  const Document index("key", Document("p", "hashed"), "name", "p_hashed");
  OUTFEED_RETURN_IF_ERROR(session
                              .Command(Document("createIndexes", kCollection, "indexes",
                                                Document::List(std::span(&index, 1))))
                              .status());
  const std::string name = absl::StrCat(database, ".", kCollection);
  absl::Status sharded =
      session.Command(Document("shardCollection", name, "key", Document("p", "hashed")), "admin")
          .status();
  if (!absl::IsPermissionDenied(sharded)) return sharded;
  return absl::PermissionDeniedError(
      absl::StrCat("the collection is not sharded, and this user may not shard it; grant the role "
                   "enableSharding, or have an administrator run sh.shardCollection(\"",
                   name, "\", {p: \"hashed\"})"));
}

}  // namespace

std::string IdOf(std::string_view partition, std::string_view key) {
  return absl::StrCat(partition, "\t", absl::BytesToHexString(key));
}

std::optional<std::string> KeyOf(const bson_t& document, std::string_view partition) {
  const std::string_view id = TextOf(document, "_id").value_or("");
  std::string key;
  if (id.size() <= partition.size()) return std::nullopt;
  if (!absl::HexStringToBytes(id.substr(partition.size() + 1), &key)) return std::nullopt;
  return key;
}

Document EntryDocument(std::string_view partition, std::string_view key, std::string_view value) {
  return Document("_id", IdOf(partition, key), "p", partition, "v", Binary{value});
}

Document KeyFilter(std::string_view partition, std::string_view key) {
  return Document("_id", IdOf(partition, key), "p", partition);
}

std::vector<Document> RangeFilters(std::string_view partition, std::span<const KeyRange> ranges) {
  std::vector<Document> filters;
  std::vector<Document> branches;
  const auto finish_filter = [&] {
    if (!branches.empty()) filters.emplace_back("p", partition, "$or", Document::List(branches));
    branches.clear();
  };
  for (const KeyRange& range : ranges) {
    if (range.begin >= range.end) continue;
    branches.emplace_back(
        "_id", Document("$gte", IdOf(partition, range.begin), "$lt", IdOf(partition, range.end)));
    if (branches.size() == kRangesPerFilter) finish_filter();
  }
  finish_filter();
  return filters;
}

absl::Status SetUp(const Database& database) {
  OUTFEED_ASSIGN_OR_RETURN(const auto session, Session::Start(database));
  OUTFEED_ASSIGN_OR_RETURN(const Document hello, session->Command(Document("hello", 1)));
  if (NumberOf(*hello.get(), "maxWireVersion") < kOldestWireVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the database at ", database.uri().description, " is older than MongoDB 7.0; upgrade it"));
  }
  // Unlike the greeting, this takes the right to use the collection.
  OUTFEED_RETURN_IF_ERROR(session->Find(KeyFilter("", ""), {}, [](const bson_t&) { return true; }));
  const bool is_router = TextOf(*hello.get(), "msg") == "isdbgrid";
  return is_router ? Shard(*session, database.uri().database) : absl::OkStatus();
}

}  // namespace outfeed::mongo
