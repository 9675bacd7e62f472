#ifndef OUTFEED_SERVER_QUERY_MODEL_HISTORY_H_
#define OUTFEED_SERVER_QUERY_MODEL_HISTORY_H_

#include <cstdint>
#include <deque>
#include <random>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "outfeed/v1/batch.pb.h"
#include "server/query/model/plain_model.h"
#include "server/runs/catalog.h"
#include "server/series/blobs.h"
#include "server/store/store.h"

namespace outfeed {

// A seeded random run, logged both to a store and to a PlainModel. Histories of one seed are alike,
// but each has a run of its own, so they can share a store. Failures fail the running test.
class History {
 public:
  // Rank 70 is in another shard than the others.
  static constexpr uint32_t kRanks[] = {0, 1, 70};

  // With no room in its cache, a blob that is deleted too early is missed.
  History(Store& store, uint64_t seed, size_t cache_bytes);

  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  v1::Selection RandomSelection();

  void LogBatches(int count);
  absl::Status SealOnce(uint32_t shard);
  // Logs and seals by turns, and leaves some batches in the journal.
  void Grow(int rounds);

  PlainModel& model() { return model_; }
  Catalog& catalog() { return catalog_; }
  BlobCache& blobs() { return blobs_; }
  const RunView& run() const { return run_; }
  absl::Time now() const { return now_; }

 private:
  struct Job {
    v1::Hello hello;
    Enrolment enrolment;
    uint64_t batches = 0;
    int64_t step = 0;
  };

  void AddAttempt(int attempt);
  v1::Writer& AddWriter(PlainModel::Writer described);
  double RandomValue();
  int64_t NextStep(Job& job);
  void LogBatch(size_t writer);
  void AddTensor(PlainModel::Entry entry, v1::Batch& batch);

  Store& store_;
  const std::string name_;
  std::mt19937_64 random_;
  absl::Time now_ = absl::FromUnixSeconds(1000);
  int64_t time_ms_ = 0;
  Catalog catalog_{store_, [this] { return now_; }};
  BlobCache blobs_;
  RunView run_;
  std::deque<Job> jobs_;
  std::vector<Store::Entry> stale_;
  PlainModel model_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_MODEL_HISTORY_H_
