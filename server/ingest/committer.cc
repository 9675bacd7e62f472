#include "server/ingest/committer.h"

#include <pthread.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"
#include "server/base/metrics.h"

namespace outfeed {
namespace {

// What a submission costs besides its entries, so that empty ones fill the queue too.
constexpr size_t kSubmissionBytes = 256;

const metrics::Latency kCommitTime("outfeed_commit_seconds",
                                   "Time to make a group of batches durable.");
const metrics::Gauge kQueuedBytes("outfeed_commit_queued_bytes",
                                  "Bytes that wait to be made durable.");
const metrics::Counter kFailures("outfeed_commit_failures_total",
                                 "Groups of batches that could not be stored.");

absl::Status Commit(Store& store, std::span<const Store::Entry> entries) {
  if (entries.empty()) return absl::OkStatus();
  const metrics::Timer timer(kCommitTime);
  absl::Status status = store.Insert(entries);
  if (!status.ok()) kFailures.Add();
  return status;
}

}  // namespace

Committer::Committer(Store& store, size_t max_queued_bytes)
    : store_(store), max_queued_bytes_(max_queued_bytes), thread_([this] { Work(); }) {}

Committer::~Committer() {
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
  }
  wake_.Signal();
  thread_.join();
}

bool Committer::Submit(const std::shared_ptr<Submitter>& submitter,
                       std::vector<Store::Entry> entries) {
  absl::MutexLock lock(mutex_);
  if (next_.submissions.empty()) wake_.Signal();
  ++next_.submissions[submitter];
  next_.bytes += kSubmissionBytes;
  for (Store::Entry& entry : entries) {
    next_.bytes += entry.value.size();
    next_.entries.push_back(std::move(entry));
  }
  kQueuedBytes.Set(next_.bytes);
  return next_.bytes < max_queued_bytes_;
}

void Committer::WaitUntilIdle() {
  const auto idle = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return next_.submissions.empty() && !committing_;
  };
  absl::MutexLock lock(mutex_, absl::Condition(&idle));
}

void Committer::Work() {
  pthread_setname_np(pthread_self(), "commit");
  bool failing = false;
  while (true) {
    Group group;
    {
      absl::MutexLock lock(mutex_);
      committing_ = false;
      while (next_.submissions.empty() && !closing_) wake_.Wait(&mutex_);
      if (next_.submissions.empty()) return;
      group = std::exchange(next_, {});
      committing_ = true;
      kQueuedBytes.Set(0);
    }
    const absl::Status status = Commit(store_, group.entries);
    if (!group.entries.empty() && std::exchange(failing, !status.ok()) == status.ok()) {
      failing ? LogError(absl::StrCat("batches cannot be stored: ", status.message()))
              : LogInfo("batches are being stored again");
    }
    for (const auto& [submitter, count] : group.submissions) submitter->OnCommitted(status, count);
  }
}

}  // namespace outfeed
