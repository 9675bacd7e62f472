#ifndef OUTFEED_SERVER_STORE_MONGO_URI_H_
#define OUTFEED_SERVER_STORE_MONGO_URI_H_

#include <mongoc/mongoc.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/store/mongo/document.h"

namespace outfeed::mongo {

// A connection string, with the settings that the store's guarantees rest on put in.
struct Uri {
  // No error quotes any of `text`.
  static absl::StatusOr<Uri> Parse(std::string_view text);

  Owned<mongoc_uri_t, mongoc_uri_destroy> parsed;
  std::string database;
  // The hosts and the database, and so nothing secret.
  std::string description;
};

}  // namespace outfeed::mongo

#endif  // OUTFEED_SERVER_STORE_MONGO_URI_H_
