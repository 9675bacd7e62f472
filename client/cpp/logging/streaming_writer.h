#ifndef OUTFEED_CLIENT_CPP_LOGGING_STREAMING_WRITER_H_
#define OUTFEED_CLIENT_CPP_LOGGING_STREAMING_WRITER_H_

#include <atomic>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/synchronization/notification.h"
#include "client/cpp/base/process.h"
#include "client/cpp/logging/run_writer.h"
#include "client/cpp/transport/connection.h"
#include "client/cpp/transport/sender.h"
#include "client/cpp/transport/spool_uploader.h"

namespace outfeed {

// The usual writer. Each thing that can stall has a thread of its own, so that a hung disk does not
// hold up the network, nor a hung network the disk, and neither the job. Each thread keeps the
// writer alive, so one that is stuck can be left behind. It must be closed.
class StreamingWriter final : public RunWriter {
 public:
  static absl::StatusOr<std::shared_ptr<StreamingWriter>> Start(WriterSettings settings);

  explicit StreamingWriter(WriterSettings settings);

  void Persist(absl::Time deadline) override;
  absl::Status Flush(absl::Time deadline) override;
  absl::Status Close(const v1::End& end, absl::Time deadline) override;

 private:
  // The threads' work.
  void PackBatches();
  void SendBatches();
  void SpoolBatches();
  void SampleAndSync();

  void LeaveSpool();
  absl::Status Finish(const v1::End& end, absl::Time deadline);
  // Waits for the children too.
  absl::Status AwaitChildren(uint64_t number, uint64_t round, absl::Time deadline);

  const Connection connection_;
  Sender sender_;
  SpoolUploader uploader_;
  BackgroundThread packing_, sending_, spooling_, uploading_, sampling_;
  std::atomic<bool> closing_ = false;
  absl::Notification stopping_;
  absl::Notification spool_left_;
  absl::Notification closed_;
  // Set before `closed_`.
  absl::Status close_status_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_STREAMING_WRITER_H_
