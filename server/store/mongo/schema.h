// How entries lie in the collection. Each is one document:
//
//   {_id: PARTITION "\t" KEY_IN_HEX, p: PARTITION, v: VALUE}
//
// BSON orders binary data by its length first, so the key is text. The shard key is the hash of
// `p`; ids are unique only within a shard, which suffices since each holds its partition.

#ifndef OUTFEED_SERVER_STORE_MONGO_SCHEMA_H_
#define OUTFEED_SERVER_STORE_MONGO_SCHEMA_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/store/mongo/document.h"
#include "server/store/mongo/session.h"
#include "server/store/store.h"

namespace outfeed::mongo {

std::string IdOf(std::string_view partition, std::string_view key);
// nullopt if the document is not an entry of that partition.
std::optional<std::string> KeyOf(const bson_t& document, std::string_view partition);

Document EntryDocument(std::string_view partition, std::string_view key, std::string_view value);

// Each filter names the partition, so that it goes to one shard.
Document KeyFilter(std::string_view partition, std::string_view key);
// As many filters as it takes, in order.
std::vector<Document> RangeFilters(std::string_view partition, std::span<const KeyRange> ranges);

// Checks MongoDB's version and, in a sharded cluster, shards the collection unless it is already.
// Several servers may do so at once.
absl::Status SetUp(const Database& database);

}  // namespace outfeed::mongo

#endif  // OUTFEED_SERVER_STORE_MONGO_SCHEMA_H_
