#ifndef OUTFEED_SERVER_INGEST_COMMITTER_H_
#define OUTFEED_SERVER_INGEST_COMMITTER_H_

#include <cstddef>
#include <memory>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/store/store.h"

namespace outfeed {

// Group commit: whatever all streams submit during one sync of the disk shares the next one.
// Any thread may call it.
class Committer {
 public:
  class Submitter {
   public:
    virtual ~Submitter() = default;
    // The outcome of its oldest `submissions` outstanding ones. It must not block.
    virtual void OnCommitted(const absl::Status& status, size_t submissions) = 0;
  };

  Committer(Store& store, size_t max_queued_bytes);
  // Commits what is queued.
  ~Committer();

  // Always takes the entries, which may be none. Returns false if the queue is now full; the
  // submitter must then hold its sender back until it is told of this submission.
  bool Submit(const std::shared_ptr<Submitter>& submitter, std::vector<Store::Entry> entries);

  // Returns once every submitter has been told of all that it submitted.
  void WaitUntilIdle();

 private:
  struct Group {
    std::vector<Store::Entry> entries;
    absl::flat_hash_map<std::shared_ptr<Submitter>, size_t> submissions;
    size_t bytes = 0;
  };

  void Work();

  Store& store_;
  const size_t max_queued_bytes_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  Group next_ ABSL_GUARDED_BY(mutex_);
  bool committing_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_COMMITTER_H_
