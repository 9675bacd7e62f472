#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "decoder/service/decode_session.h"
#include "outfeed/v1/decode.pb.h"
#include "server/services/services.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Each open stream holds a beam, and at most one message.
constexpr int kMaxOpenStreams = 1024;
// A stream that has begun is not cut off by a full queue, so long as its messages are this small.
constexpr size_t kAlwaysQueuedBytes = 256 << 10;

ctc::WorkContext ContextOf(const Call& call, WorkPool& pool) {
  return {.cancelled = [&call] { return call.cancelled(); },
          .parallel_for =
              [&pool](size_t count, absl::FunctionRef<void(size_t)> body) {
                pool.ParallelFor(count, body);
              }};
}

// The next message is asked for only when the last one is done with, so no two tasks of a stream
// overlap, and a fast sender is held back.
class DecodeStreamHandler final : public StreamHandler,
                                  public std::enable_shared_from_this<DecodeStreamHandler> {
 public:
  DecodeStreamHandler(const ctc::DecodeService& service, WorkPool& pool,
                      std::shared_ptr<Stream> stream, std::shared_ptr<std::atomic<int>> open_count)
      : session_(service),
        pool_(pool),
        stream_(std::move(stream)),
        open_count_(std::move(open_count)),
        admitted_(++*open_count_ <= kMaxOpenStreams) {}

  void OnMessage(std::string bytes) override {
    if (!admitted_) {
      return stream_->Finish(absl::ResourceExhaustedError(
          absl::StrFormat("the server has its limit of %d decoding streams open; try again later",
                          kMaxOpenStreams)));
    }
    const size_t size = bytes.size();
    auto task = [self = shared_from_this(), bytes = std::move(bytes)]() mutable {
      if (absl::Status status = self->Handle(std::move(bytes)); !status.ok()) {
        return self->stream_->Finish(std::move(status));
      }
      self->stream_->Read();
    };
    if (std::exchange(begun_, true) && size <= kAlwaysQueuedBytes) {
      pool_.Submit(std::move(task));
    } else if (absl::Status status = pool_.TrySubmit(size, std::move(task)); !status.ok()) {
      stream_->Finish(std::move(status));
    }
  }

  void OnEndOfMessages() override {
    if (!begun_) {
      return stream_->Finish(absl::InvalidArgumentError(
          "the stream ended with no request; send one with the format first"));
    }
    pool_.Submit([self = shared_from_this()] {
      if (!self->stream_->call().cancelled()) self->stream_->Write(self->session_.Finish());
      self->stream_->Finish(absl::OkStatus());
    });
  }

  void OnClosed() override { --*open_count_; }

 private:
  absl::Status Handle(std::string bytes) {
    OUTFEED_RETURN_IF_ERROR(stream_->call().CheckLive());
    v1::DecodeStreamRequest request;
    if (!request.ParseFromString(std::exchange(bytes, {}))) {
      return absl::InvalidArgumentError("the message is not a valid DecodeStreamRequest");
    }
    OUTFEED_RETURN_IF_ERROR(session_.Push(request, ContextOf(stream_->call(), pool_)));
    if (!request.skip_partial()) stream_->Write(session_.Partial());
    return absl::OkStatus();
  }

  ctc::DecodeSession session_;
  WorkPool& pool_;
  const std::shared_ptr<Stream> stream_;
  const std::shared_ptr<std::atomic<int>> open_count_;
  const bool admitted_;
  bool begun_ = false;
};

template <typename Request, typename Response>
void AddDecoding(absl::Status (ctc::DecodeService::*method)(const Request&, Response&,
                                                            const ctc::WorkContext&) const,
                 const Reloadable<ctc::DecodeService>& service, WorkPool& pool,
                 MethodTable& table) {
  table
      .AddUnary<Request, Response>(
          pool,
          [&service, method, &pool](const Call& call, const Request& request, Response& response) {
            return (*service.Get().*method)(request, response, ContextOf(call, pool));
          })
      .OnOwnProjects(Role::kRead);
}

}  // namespace

void AddDecodeMethods(const Reloadable<ctc::DecodeService>& service, WorkPool& pool,
                      MethodTable& table) {
  AddUploadMethods(pool, table);
  AddDecoding(&ctc::DecodeService::Decode, service, pool, table);
  AddDecoding(&ctc::DecodeService::DecodeBatch, service, pool, table);
  AddDecoding(&ctc::DecodeService::Score, service, pool, table);
  AddDecoding(&ctc::DecodeService::Align, service, pool, table);
  table
      .AddUnary<v1::ListModelsRequest, v1::ListModelsResponse>(
          pool,
          [&service](const Call&, const v1::ListModelsRequest&, v1::ListModelsResponse& response) {
            service.Get()->ListModels(response);
            return absl::OkStatus();
          })
      .OnOwnProjects(Role::kRead);
  table
      .AddStream<v1::DecodeStreamRequest>(
          [&service, &pool, open_count = std::make_shared<std::atomic<int>>(0)](
              std::shared_ptr<Stream> stream) -> std::shared_ptr<StreamHandler> {
            return std::make_shared<DecodeStreamHandler>(*service.Get(), pool, std::move(stream),
                                                         open_count);
          })
      .OnOwnProjects(Role::kRead);
}

}  // namespace outfeed
