// Calls to MongoDB, with its failures as statuses.

#ifndef OUTFEED_SERVER_STORE_MONGO_SESSION_H_
#define OUTFEED_SERVER_STORE_MONGO_SESSION_H_

#include <mongoc/mongoc.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/store/mongo/document.h"
#include "server/store/mongo/uri.h"

namespace outfeed::mongo {

inline constexpr char kCollection[] = "entries";

// A place in the cluster's order of events: seconds, then a count. 0 is before all.
using ClusterTime = uint64_t;

// The connections to one database. Any thread may call it.
class Database {
 public:
  // It connects when first used.
  static absl::StatusOr<Database> Create(Uri uri);

  const Uri& uri() const { return uri_; }

 private:
  friend class Session;

  Uri uri_;
  Owned<mongoc_client_pool_t, mongoc_client_pool_destroy> pool_;
};

// One thread's use of the collection. Errors are RESOURCE_EXHAUSTED for want of space,
// PERMISSION_DENIED for the wrong credentials or rights, and otherwise UNAVAILABLE.
//
// Only the driver may repeat a write. It numbers them, so that MongoDB applies each once however
// late a copy arrives, and answers the repeat as it answered the first.
class Session {
 public:
  // Its reads wait until the member that answers them has reached `not_before`.
  static absl::StatusOr<std::unique_ptr<Session>> Start(const Database& database,
                                                        ClusterTime not_before = 0);
  ~Session();

  // Of the latest operation.
  ClusterTime time() const;

  // Returns how many were new. The others' ids were taken.
  absl::StatusOr<size_t> Insert(std::span<const Document> documents);
  // Returns whether a document matched.
  absl::StatusOr<bool> UpdateOne(const Document& filter, const Document& update);
  absl::Status DeleteMany(const Document& filter);

  // These call `visit` until it returns false.
  using Visit = absl::FunctionRef<bool(const bson_t&)>;
  absl::Status Find(const Document& filter, Document options, Visit visit);
  absl::Status Aggregate(const Document& pipeline, Visit visit);

  // In the database that is named, or else in the collection's.
  absl::StatusOr<Document> Command(const Document& command, const char* database = nullptr);

 private:
  explicit Session(const Database& database);

  // Adds what every operation needs.
  Document Options(Document options) const;
  absl::Status Drain(mongoc_cursor_t* cursor, Visit visit) const;

  const Database& database_;
  mongoc_client_t* const client_;
  Owned<mongoc_client_session_t, mongoc_client_session_destroy> session_;
  Owned<mongoc_collection_t, mongoc_collection_destroy> collection_;
};

}  // namespace outfeed::mongo

#endif  // OUTFEED_SERVER_STORE_MONGO_SESSION_H_
