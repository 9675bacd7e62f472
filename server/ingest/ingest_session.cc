#include "server/ingest/ingest_session.h"

#include <atomic>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "server/runs/deletions.h"
#include "server/runs/stops.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Messages are handled one at a time on a pool, and the next is read only after that, so a stream
// holds at most one that the committer has not counted. Everything that is answered passes through
// the committer in order, so no answer overtakes a batch that came before it.
class IngestSession : public StreamHandler,
                      public Committer::Submitter,
                      public RunWatch::Listener,
                      public std::enable_shared_from_this<IngestSession> {
 public:
  IngestSession(StreamParts& parts, std::shared_ptr<Stream> stream)
      : parts_(parts), stream_(std::move(stream)), assembler_(parts.unfinished_batches) {}

  // Only now is no thread handling one of its messages.
  ~IngestSession() override {
    if (!connection_.has_value() || evicted_) return;
    if (auto record = connection_->RecorderOfClosing(closed_)) {
      parts_.writer_pool.Submit(std::move(record));
    }
  }

  void OnMessage(std::string bytes) override {
    WorkPool& pool = connection_.has_value() ? parts_.batch_pool : parts_.writer_pool;
    pool.Submit([self = shared_from_this(), bytes = std::move(bytes),
                 received = parts_.ingest.catalog.Now()]() mutable {
      const absl::Status status = self->Handle(std::move(bytes), received);
      // A full disk can refuse a writer before any batch reaches the committer.
      if (absl::IsUnavailable(status) || absl::IsResourceExhausted(status))
        self->parts_.ingest.watchdog.NoteOutage();
      if (absl::IsAborted(status)) self->evicted_ = true;
      if (!status.ok()) self->FinishInTurn(status);
    });
  }

  void OnEndOfMessages() override {
    FinishInTurn(assembler_.in_the_middle()
                     ? absl::InvalidArgumentError("the stream ended in the middle of a batch")
                     : absl::OkStatus());
  }

  void OnClosed() override { closed_ = parts_.ingest.catalog.Now(); }

  void OnRunState(const storage::RunRecord& run) override {
    // The run may have been renamed into a project that is not the writer's.
    if (const absl::Status status = stream_->call().grant().CheckCovers(run.name()); !status.ok()) {
      return FinishInTurn(status);
    }
    const Fate fate = FateOf(run, slot_);
    if (fate == Fate::kPurged) return OnEvicted(DeletedRunError(run.name()));
    const std::optional<v1::Stop> stop = StopFor(run, attempt_id_);
    absl::MutexLock lock(mutex_);
    if (std::exchange(fate_, fate) != fate && fate == Fate::kDeleted) {
      v1::IngestResponse response;
      response.add_notices(DeletedRunNotice(run.name()));
      Respond(std::move(response));
    }
    // The record may have been read before a batch of this stream made a stop, and must not undo
    // it.
    const bool was_cleared =
        std::exchange(stops_cleared_, run.stops_cleared()) != run.stops_cleared();
    if (!stop.has_value() && !was_cleared) return;
    const auto bytes = [](const std::optional<v1::Stop>& of) {
      return of.has_value() ? std::optional(of->SerializeAsString()) : std::nullopt;
    };
    if (bytes(std::exchange(stop_, stop)) != bytes(stop)) Respond({});
  }

  void OnEvicted(const absl::Status& status) override {
    evicted_ = true;
    FinishInTurn(status);
  }

  void OnCommitted(const absl::Status& status, size_t submissions) override {
    std::vector<std::function<void()>> sequels;
    Intake intake;
    bool stopped = false;
    {
      absl::MutexLock lock(mutex_);
      // After a failure, a later batch that is stored lies beyond a hole and is not durable.
      failed_ |= !status.ok();
      v1::IngestResponse response;
      bool acknowledge = false;
      for (; submissions > 0; --submissions, outstanding_.pop_front()) {
        Outstanding& done = outstanding_.front();
        if (failed_) continue;
        if (done.sequel != nullptr) sequels.push_back(std::move(done.sequel));
        if (done.number == 0) continue;
        acknowledge = true;
        durable_ = done.number;
        intake.Add(done.intake);
        stopped |= done.stop.has_value();
        if (!stop_.has_value()) stop_ = std::move(done.stop);
        if (done.notice.has_value()) response.add_notices(*done.notice);
        if (done.rejection.empty()) continue;
        v1::Rejection& rejection = *response.add_rejections();
        rejection.set_number(done.number);
        rejection.set_reason(done.rejection);
      }
      if (acknowledge) Respond(std::move(response));
    }
    if (!status.ok()) {
      parts_.ingest.watchdog.NoteOutage();
      return stream_->Finish(status);
    }
    if (stopped) {
      parts_.writer_pool.Submit(
          [&watch = parts_.watch, run_id = shard_.run_id] { watch.Refresh(run_id); });
    }
    if (intake.batches > 0) {
      intake.Count();
      parts_.ingest.sealer.NoteBatches(shard_, intake.batches, intake.bytes);
    }
    for (const auto& sequel : sequels) sequel();
  }

 private:
  struct Outstanding {
    // 0 for a submission that only waits its turn.
    uint64_t number = 0;
    Intake intake;
    std::string rejection;
    std::optional<v1::Stop> stop;
    std::optional<std::string> notice;
    // Runs once this and all before it is durable. The committer keeps the session alive till then.
    std::function<void()> sequel;
  };

  // On success, it has seen to the reading of the next message.
  absl::Status Handle(std::string bytes, absl::Time received) {
    v1::IngestRequest request;
    if (!request.ParseFromString(std::exchange(bytes, {}))) {
      return absl::InvalidArgumentError(
          "the message is not a valid IngestRequest; is all its text UTF-8?");
    }
    if (request.has_hello() == connection_.has_value()) {
      return absl::InvalidArgumentError("a stream must have one Hello, as its first message");
    }
    if (request.has_hello()) return Open(request.hello(), received);
    if (assembler_.in_the_middle() && !request.has_part() && !request.has_heartbeat()) {
      return absl::InvalidArgumentError("another message came between the parts of a batch");
    }
    OUTFEED_RETURN_IF_ERROR(connection_->Touch());
    switch (request.message_case()) {
      case v1::IngestRequest::kBatch:
        return Commit(connection_->Prepare(std::move(*request.mutable_batch())));
      case v1::IngestRequest::kPart:
        return AddPart(*request.mutable_part(), received);
      case v1::IngestRequest::kSkip:
        return Commit(connection_->PrepareSkip(request.skip()));
      case v1::IngestRequest::kEnd:
        InTurn([this, end = request.end()] {
          parts_.writer_pool.Submit([self = shared_from_this(), end] { self->End(end); });
        });
        return absl::OkStatus();
      case v1::IngestRequest::kHeartbeat:
        stream_->Read();
        return absl::OkStatus();
      default:
        return absl::InvalidArgumentError(
            "the message is empty, or of a kind that this server is too old to know");
    }
  }

  absl::Status Open(const v1::Hello& hello, absl::Time received) {
    OUTFEED_ASSIGN_OR_RETURN(auto opened,
                             WriterConnection::Open(parts_.ingest, stream_->call(), hello, received,
                                                    /*is_stream=*/true));
    const v1::IngestResponse& greeting = connection_.emplace(std::move(opened)).greeting();
    shard_ = connection_->enrolment().shard();
    slot_ = connection_->enrolment().slot;
    attempt_id_ = greeting.attempt_id();
    {
      absl::MutexLock lock(mutex_);
      durable_ = greeting.durable_number();
      ended_ = greeting.ended();
      stops_cleared_ = connection_->stops_cleared();
      fate_ = connection_->fate();
      if (greeting.has_stop()) stop_ = greeting.stop();
      Respond(greeting);
    }
    parts_.watch.Listen(shard_.run_id, shared_from_this());
    stream_->Read();
    return absl::OkStatus();
  }

  absl::Status AddPart(v1::BatchPart& part, absl::Time received) {
    OUTFEED_ASSIGN_OR_RETURN(const std::optional<std::string> encoded,
                             assembler_.Add(part, received));
    if (!encoded.has_value()) {
      stream_->Read();
      return absl::OkStatus();
    }
    v1::Batch batch;
    std::string fault;
    if (part.total_bytes() > kMaxBatchBytes) {
      fault = absl::StrFormat("the batch has %d bytes, past the limit of %d", part.total_bytes(),
                              kMaxBatchBytes);
    } else if (!batch.ParseFromString(*encoded)) {
      fault = "the bytes are not a valid Batch; is all its text UTF-8?";
    } else if (batch.number() != part.number()) {
      fault = absl::StrFormat("batch %d was sent as batch %d", batch.number(), part.number());
    }
    return Commit(fault.empty() ? connection_->Prepare(std::move(batch), *encoded)
                                : connection_->PrepareRejection(part.number(), fault));
  }

  absl::Status Commit(absl::StatusOr<PreparedBatch> batch) {
    OUTFEED_RETURN_IF_ERROR(batch.status());
    {
      absl::MutexLock lock(mutex_);
      // It could be committed in one group with the ending, and be acknowledged before it.
      if (finishing_) return absl::OkStatus();
      outstanding_.push_back({batch->number, batch->intake, std::move(batch->rejection),
                              std::move(batch->stop), std::move(batch->notice)});
      if (!parts_.committer.Submit(shared_from_this(), std::move(batch->entries))) {
        outstanding_.back().sequel = [this] { ReadUnlessSealingIsBehind(); };
        return absl::OkStatus();
      }
    }
    ReadUnlessSealingIsBehind();
    return absl::OkStatus();
  }

  void ReadUnlessSealingIsBehind() {
    const auto read = [stream = stream_] { stream->Read(); };
    if (!parts_.ingest.sealer.PauseIfBehind(shard_, read)) read();
  }

  void End(const v1::End& end) {
    if (const absl::Status status = connection_->End(end); !status.ok()) {
      return stream_->Finish(status);
    }
    absl::MutexLock lock(mutex_);
    ended_ = true;
    Respond({});
    stream_->Read();
  }

  void InTurn(std::function<void()> sequel) {
    absl::MutexLock lock(mutex_);
    outstanding_.push_back({.sequel = std::move(sequel)});
    parts_.committer.Submit(shared_from_this(), {});
  }

  void FinishInTurn(const absl::Status& status) {
    {
      absl::MutexLock lock(mutex_);
      finishing_ = true;
    }
    InTurn([this, status] { stream_->Finish(status); });
  }

  void Respond(v1::IngestResponse response) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    response.set_durable_number(durable_);
    response.set_ended(ended_);
    if (stop_.has_value()) *response.mutable_stop() = *stop_;
    stream_->Write(response);
  }

  StreamParts& parts_;
  const std::shared_ptr<Stream> stream_;

  // These belong to whichever thread is handling the one message that has been read.
  std::optional<WriterConnection> connection_;
  BatchAssembler assembler_;
  // Set by the Hello, and constant after it.
  ShardId shard_;
  Slot slot_;
  std::string attempt_id_;

  // Then its closing says nothing of the writer.
  std::atomic<bool> evicted_ = false;
  // Set by the call, which holds the session until then.
  absl::Time closed_;

  absl::Mutex mutex_;
  std::deque<Outstanding> outstanding_ ABSL_GUARDED_BY(mutex_);
  uint64_t durable_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t stops_cleared_ ABSL_GUARDED_BY(mutex_) = 0;
  Fate fate_ ABSL_GUARDED_BY(mutex_) = Fate::kShown;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool finishing_ ABSL_GUARDED_BY(mutex_) = false;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<v1::Stop> stop_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<StreamHandler> StartIngestSession(StreamParts& parts,
                                                  std::shared_ptr<Stream> stream) {
  return std::make_shared<IngestSession>(parts, std::move(stream));
}

}  // namespace outfeed
