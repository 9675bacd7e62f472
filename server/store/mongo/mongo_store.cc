#include "server/store/mongo/mongo_store.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "server/base/metrics.h"
#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "server/store/mongo/prober.h"
#include "server/store/mongo/schema.h"
#include "server/store/mongo/session.h"
#include "status/macros.h"

namespace outfeed {
namespace mongo {
namespace {

// So that each call ends well within the socket's timeout, however much there is to do.
constexpr int kIdsPerCall = 4096;

absl::Status CheckSize(std::string_view value) {
  if (value.size() <= Store::kMaxValueBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "a value of ", value.size(), " bytes is past the store's limit of ", Store::kMaxValueBytes));
}

absl::Status NotAnEntry() { return Damaged("a document of its collection"); }

// The latest time at which this server has seen each partition, by its hash. Later reads ask for at
// least that, so a primary that has been deposed and does not know it yet cannot take them back in
// time. One time for all would make reads wait for writes on other shards.
class PartitionTimes {
 public:
  ClusterTime Get(std::string_view partition) { return Slot(partition).load(); }

  void Advance(std::string_view partition, ClusterTime time) {
    std::atomic<ClusterTime>& slot = Slot(partition);
    for (ClusterTime known = slot; known < time && !slot.compare_exchange_weak(known, time);) {
    }
  }

 private:
  std::atomic<ClusterTime>& Slot(std::string_view partition) {
    return times_[absl::HashOf(partition) % times_.size()];
  }

  std::array<std::atomic<ClusterTime>, 16'384> times_ = {};
};

class MongoStore : public Store {
 public:
  explicit MongoStore(Database database)
      : database_(std::move(database)),
        prober_(database_.uri().description, [this] { return Probe(); }) {}

  absl::Status Insert(std::span<const Entry> entries) override {
    std::vector<Document> documents;
    documents.reserve(entries.size());
    for (const Entry& entry : entries) {
      OUTFEED_RETURN_IF_ERROR(CheckSize(entry.value));
      documents.push_back(EntryDocument(entry.partition, entry.key, entry.value));
    }
    if (entries.empty()) return absl::OkStatus();
    return InSession(/*not_before=*/0, [&](Session& session) {
      for (size_t done = 0; done < documents.size(); done += kIdsPerCall) {
        const size_t count = std::min<size_t>(kIdsPerCall, documents.size() - done);
        OUTFEED_RETURN_IF_ERROR(session.Insert(std::span(documents).subspan(done, count)).status());
      }
      for (const Entry& entry : entries) times_.Advance(entry.partition, session.time());
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::optional<std::string>> Get(std::string_view partition,
                                                 std::string_view key) override {
    std::optional<std::string> value;
    bool found = false;
    OUTFEED_RETURN_IF_ERROR(In(partition, [&](Session& session) {
      return session.Find(KeyFilter(partition, key), Document("limit", 1, "singleBatch", true),
                          [&](const bson_t& document) {
                            value = BytesOf(document, "v");
                            found = true;
                            return true;
                          });
    }));
    if (found && !value.has_value()) return NotAnEntry();
    return value;
  }

  absl::StatusOr<std::vector<std::optional<std::string>>> GetEach(
      std::span<const std::string> partitions, std::string_view key) override {
    absl::flat_hash_map<std::string, std::optional<std::string>> found;
    for (size_t done = 0; done < partitions.size(); done += kIdsPerCall) {
      std::vector<std::string> ids;
      const auto some =
          partitions.subspan(done, std::min<size_t>(kIdsPerCall, partitions.size() - done));
      ids.reserve(some.size());
      for (const std::string& partition : some) ids.push_back(IdOf(partition, key));
      OUTFEED_RETURN_IF_ERROR(InSession(/*not_before=*/0, [&](Session& session) {
        return session.Find(Document("_id", Document("$in", Document::List(ids))),
                            Document("batchSize", kIdsPerCall + 1), [&](const bson_t& document) {
                              found[TextOf(document, "p").value_or("")] = BytesOf(document, "v");
                              return true;
                            });
      }));
    }
    std::vector<std::optional<std::string>> values;
    values.reserve(partitions.size());
    for (const std::string& partition : partitions) values.push_back(found[partition]);
    return values;
  }

  absl::Status Scan(std::string_view partition, std::span<const KeyRange> ranges,
                    absl::FunctionRef<bool(std::string_view, std::string_view)> visit) override {
    bool more = true;
    bool whole = true;
    const auto visit_entry = [&](const bson_t& document) {
      const std::optional<std::string> key = KeyOf(document, partition);
      const std::optional<std::string_view> value = BytesOf(document, "v");
      whole = key.has_value() && value.has_value();
      more = whole && visit(*key, *value);
      return more;
    };
    for (const Document& filter : RangeFilters(partition, ranges)) {
      OUTFEED_RETURN_IF_ERROR(In(partition, [&](Session& session) {
        return session.Find(filter, Document("sort", Document("_id", 1)), visit_entry);
      }));
      if (!more) break;
    }
    return whole ? absl::OkStatus() : NotAnEntry();
  }

  // By their ids. That bounds each call, and a range that is empty already costs no write.
  absl::Status Delete(std::string_view partition, std::span<const KeyRange> ranges) override {
    for (const Document& filter : RangeFilters(partition, ranges)) {
      OUTFEED_RETURN_IF_ERROR(In(partition, [&](Session& session) {
        while (true) {
          std::vector<std::string> ids;
          OUTFEED_RETURN_IF_ERROR(session.Find(filter,
                                               Document("projection", Document("_id", 1), "limit",
                                                        kIdsPerCall, "batchSize", kIdsPerCall),
                                               [&](const bson_t& document) {
                                                 ids.emplace_back(
                                                     TextOf(document, "_id").value_or(""));
                                                 return true;
                                               }));
          if (ids.empty()) return absl::OkStatus();
          OUTFEED_RETURN_IF_ERROR(session.DeleteMany(
              Document("p", partition, "_id", Document("$in", Document::List(ids)))));
          if (ids.size() < kIdsPerCall) return absl::OkStatus();
        }
      }));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<bool> CompareAndSet(std::string_view partition, std::string_view key,
                                     const std::optional<std::string>& expected,
                                     std::string_view value) override {
    OUTFEED_RETURN_IF_ERROR(CheckSize(value));
    bool set = false;
    OUTFEED_RETURN_IF_ERROR(In(partition, [&](Session& session) -> absl::Status {
      if (expected.has_value()) {
        Document filter = KeyFilter(partition, key);
        filter.Add("v", Binary{*expected});
        OUTFEED_ASSIGN_OR_RETURN(
            set, session.UpdateOne(filter, Document("$set", Document("v", Binary{value}))));
      } else {
        const Document document = EntryDocument(partition, key, value);
        OUTFEED_ASSIGN_OR_RETURN(const size_t inserted, session.Insert({&document, 1}));
        set = inserted == 1;
      }
      return absl::OkStatus();
    }));
    return set;
  }

  absl::StatusOr<uint64_t> Size(std::string_view partition,
                                std::span<const KeyRange> ranges) override {
    uint64_t bytes = 0;
    for (const Document& filter : RangeFilters(partition, ranges)) {
      const Document sum("$sum", Document("$bsonSize", "$$ROOT"));
      const std::array stages = {Document("$match", filter),
                                 Document("$group", Document("_id", 0, "bytes", sum))};
      OUTFEED_RETURN_IF_ERROR(In(partition, [&](Session& session) {
        return session.Aggregate(Document::List(stages), [&](const bson_t& total) {
          bytes += NumberOf(total, "bytes").value_or(0);
          return true;
        });
      }));
    }
    return bytes;
  }

  bool shared() const override { return true; }

  absl::Status Health() override { return prober_.status(); }

 private:
  using Work = absl::FunctionRef<absl::Status(Session&)>;

  // Fails at once while the database does not answer, so that clients move on to another server
  // and no pool fills with threads that wait.
  absl::Status InSession(ClusterTime not_before, Work work) {
    OUTFEED_RETURN_IF_ERROR(prober_.status());
    const metrics::Timer timer(latency_);
    OUTFEED_ASSIGN_OR_RETURN(const auto session, Session::Start(database_, not_before));
    const absl::Status status = work(*session);
    if (!status.ok()) failures_.Add();
    // A client would take a refusal to be of its own token, and give up.
    return absl::IsPermissionDenied(status) ? absl::UnavailableError(status.message()) : status;
  }

  absl::Status In(std::string_view partition, Work work) {
    return InSession(times_.Get(partition), [&](Session& session) {
      absl::Status status = work(session);
      times_.Advance(partition, session.time());
      return status;
    });
  }

  // A newer server may raise the format at any time.
  absl::Status Probe() {
    OUTFEED_ASSIGN_OR_RETURN(const auto session, Session::Start(database_));
    absl::Status format;
    OUTFEED_RETURN_IF_ERROR(session->Find(
        KeyFilter(kCatalogPartition, Key(kFormatTag)), Document(), [&](const bson_t& document) {
          format = CheckFormatVersion(BytesOf(document, "v").value_or(""));
          return true;
        }));
    return format;
  }

  const Database database_;
  PartitionTimes times_;
  Prober prober_;
  const metrics::Latency latency_{"outfeed_mongodb_seconds", "Operations on MongoDB."};
  const metrics::Counter failures_{"outfeed_mongodb_failures_total",
                                   "Operations on MongoDB that failed."};
  const metrics::Probe reachable_{"outfeed_mongodb_reachable", "1 while MongoDB answers.",
                                  [this] { return prober_.status().ok() ? 1 : 0; }};
};

}  // namespace
}  // namespace mongo

absl::StatusOr<std::unique_ptr<Store>> OpenMongoStore(std::string_view uri) {
  OUTFEED_ASSIGN_OR_RETURN(mongo::Uri parsed, mongo::Uri::Parse(uri));
  OUTFEED_ASSIGN_OR_RETURN(mongo::Database database, mongo::Database::Create(std::move(parsed)));
  OUTFEED_RETURN_IF_ERROR(mongo::SetUp(database));
  return std::make_unique<mongo::MongoStore>(std::move(database));
}

absl::StatusOr<std::string> DescribeMongoStore(std::string_view uri) {
  OUTFEED_ASSIGN_OR_RETURN(mongo::Uri parsed, mongo::Uri::Parse(uri));
  return std::move(parsed.description);
}

}  // namespace outfeed
