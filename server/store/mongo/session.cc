#include "server/store/mongo/session.h"

#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace outfeed::mongo {
namespace {

// MongoDB's error codes.
constexpr uint32_t kUnauthorized = 13;
constexpr uint32_t kDuplicateKey = 11000;
constexpr uint32_t kOutOfDiskSpace = 14031;

absl::Status Failure(const Uri& uri, uint32_t code, std::string_view message) {
  const auto saying = [&](std::string_view what) {
    return absl::StrCat("the database at ", uri.description, " ", what, ": ", message);
  };
  if (code == kOutOfDiskSpace) return absl::ResourceExhaustedError(saying("is full"));
  // The driver has one code for a wrong password and for a connection that broke while it was sent.
  if (code == kUnauthorized || absl::StartsWith(message, "Authentication failed")) {
    return absl::PermissionDeniedError(saying("refused the server"));
  }
  return absl::UnavailableError(saying("failed"));
}

absl::Status Failure(const Uri& uri, const bson_error_t& error) {
  return Failure(uri, error.domain == MONGOC_ERROR_SERVER ? error.code : 0, error.message);
}

// Where the driver puts the outcome of a call.
struct Outcome {
  ~Outcome() { bson_destroy(&reply); }

  bson_t reply = BSON_INITIALIZER;
  bson_error_t error = {};
};

// Of an insert that the driver calls failed. Fails if a document was refused for another reason.
absl::StatusOr<size_t> CountDuplicates(const Uri& uri, const bson_t& reply) {
  size_t duplicates = 0;
  bson_iter_t errors;
  bson_iter_t error;
  if (!FindField(reply, "writeErrors", errors) || !bson_iter_recurse(&errors, &error)) return 0;
  for (; bson_iter_next(&error); ++duplicates) {
    const uint8_t* bytes = nullptr;
    uint32_t size = 0;
    bson_iter_document(&error, &size, &bytes);
    bson_t fields;
    if (bytes == nullptr || !bson_init_static(&fields, bytes, size)) break;
    if (const int64_t code = NumberOf(fields, "code").value_or(0); code != kDuplicateKey) {
      return Failure(uri, code, TextOf(fields, "errmsg").value_or(""));
    }
  }
  return duplicates;
}

}  // namespace

absl::StatusOr<Database> Database::Create(Uri uri) {
  Database database;
  bson_error_t error = {};
  database.pool_.reset(mongoc_client_pool_new_with_error(uri.parsed.get(), &error));
  if (database.pool_ == nullptr) return Failure(uri, error);
  mongoc_client_pool_set_error_api(database.pool_.get(), MONGOC_ERROR_API_VERSION_2);
  database.uri_ = std::move(uri);
  return database;
}

Session::Session(const Database& database)
    : database_(database),
      client_(mongoc_client_pool_pop(database.pool_.get())),
      collection_(
          mongoc_client_get_collection(client_, database.uri().database.c_str(), kCollection)) {}

Session::~Session() {
  collection_.reset();
  session_.reset();
  mongoc_client_pool_push(database_.pool_.get(), client_);
}

absl::StatusOr<std::unique_ptr<Session>> Session::Start(const Database& database,
                                                        ClusterTime not_before) {
  std::unique_ptr<Session> session(new Session(database));
  bson_error_t error = {};
  // Causally consistent, as sessions are by default.
  session->session_.reset(mongoc_client_start_session(session->client_, nullptr, &error));
  if (session->session_ == nullptr) return Failure(database.uri(), error);
  if (not_before != 0) {
    mongoc_client_session_advance_operation_time(session->session_.get(), not_before >> 32,
                                                 static_cast<uint32_t>(not_before));
  }
  return session;
}

ClusterTime Session::time() const {
  uint32_t seconds = 0;
  uint32_t count = 0;
  mongoc_client_session_get_operation_time(session_.get(), &seconds, &count);
  return ClusterTime{seconds} << 32 | count;
}

Document Session::Options(Document options) const {
  mongoc_client_session_append(session_.get(), options.get(), nullptr);
  return options;
}

absl::StatusOr<size_t> Session::Insert(std::span<const Document> documents) {
  std::vector<const bson_t*> pointers;
  pointers.reserve(documents.size());
  for (const Document& document : documents) pointers.push_back(document.get());
  Outcome outcome;
  if (mongoc_collection_insert_many(collection_.get(), pointers.data(), pointers.size(),
                                    Options(Document("ordered", false, "validate", false)).get(),
                                    &outcome.reply, &outcome.error)) {
    return documents.size();
  }
  // The driver's error names only the first thing that went wrong, so each document is accounted
  // for. MongoDB reports a duplicate once the document that it met is itself on a majority.
  if (bson_iter_t first; FindField(outcome.reply, "writeConcernErrors.0", first)) {
    return Failure(database_.uri(), 0,
                   TextOf(outcome.reply, "writeConcernErrors.0.errmsg").value_or(""));
  }
  const absl::StatusOr<size_t> duplicates = CountDuplicates(database_.uri(), outcome.reply);
  if (!duplicates.ok()) return duplicates.status();
  const size_t inserted = NumberOf(outcome.reply, "insertedCount").value_or(0);
  if (*duplicates > 0 && inserted + *duplicates == documents.size()) return inserted;
  return Failure(database_.uri(), outcome.error);
}

absl::StatusOr<bool> Session::UpdateOne(const Document& filter, const Document& update) {
  Outcome outcome;
  if (!mongoc_collection_update_one(collection_.get(), filter.get(), update.get(),
                                    Options(Document("hint", "_id_")).get(), &outcome.reply,
                                    &outcome.error)) {
    return Failure(database_.uri(), outcome.error);
  }
  return NumberOf(outcome.reply, "matchedCount") == 1;
}

absl::Status Session::DeleteMany(const Document& filter) {
  bson_error_t error = {};
  if (mongoc_collection_delete_many(collection_.get(), filter.get(),
                                    Options(Document("hint", "_id_")).get(), nullptr, &error)) {
    return absl::OkStatus();
  }
  return Failure(database_.uri(), error);
}

absl::Status Session::Find(const Document& filter, Document options, Visit visit) {
  // The planner would otherwise also try the shard key's index, which holds a whole partition under
  // one value.
  options.Add("hint", "_id_");
  return Drain(mongoc_collection_find_with_opts(collection_.get(), filter.get(),
                                                Options(std::move(options)).get(), nullptr),
               visit);
}

absl::Status Session::Aggregate(const Document& pipeline, Visit visit) {
  return Drain(mongoc_collection_aggregate(collection_.get(), MONGOC_QUERY_NONE, pipeline.get(),
                                           Options(Document("hint", "_id_")).get(), nullptr),
               visit);
}

absl::Status Session::Drain(mongoc_cursor_t* cursor, Visit visit) const {
  const Owned<mongoc_cursor_t, mongoc_cursor_destroy> owned(cursor);
  const bson_t* document = nullptr;
  while (mongoc_cursor_next(cursor, &document)) {
    if (!visit(*document)) return absl::OkStatus();
  }
  bson_error_t error = {};
  return mongoc_cursor_error(cursor, &error) ? Failure(database_.uri(), error) : absl::OkStatus();
}

absl::StatusOr<Document> Session::Command(const Document& command, const char* database) {
  Outcome outcome;
  if (!mongoc_client_command_with_opts(
          client_, database == nullptr ? database_.uri().database.c_str() : database, command.get(),
          nullptr, nullptr, &outcome.reply, &outcome.error)) {
    return Failure(database_.uri(), outcome.error);
  }
  Document reply;
  bson_concat(reply.get(), &outcome.reply);
  return reply;
}

}  // namespace outfeed::mongo
