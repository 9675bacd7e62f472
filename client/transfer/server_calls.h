#ifndef OUTFEED_CLIENT_TRANSFER_SERVER_CALLS_H_
#define OUTFEED_CLIENT_TRANSFER_SERVER_CALLS_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "client/cpp/reading/client.h"
#include "client/transfer/import.h"

namespace outfeed {

inline absl::Status InterruptedError() { return absl::CancelledError("interrupted"); }

// Repeats an import's calls through a restart of the server. Any thread may call it.
class ServerCalls {
 public:
  ServerCalls(const Client& client, absl::Duration patience, const ImportListener& listener)
      : client_(client), patience_(patience), listener_(listener) {}

  const Client& client() const { return client_; }

  // `call` must be safe to repeat.
  absl::Status Retry(absl::FunctionRef<absl::Status()> call) {
    const absl::Time deadline = absl::Now() + patience_;
    while (true) {
      absl::Status status = call();
      const bool passing = absl::IsUnavailable(status) || absl::IsResourceExhausted(status) ||
                           absl::IsDeadlineExceeded(status);
      if (!passing || absl::Now() > deadline || listener_.interrupted()) return status;
      absl::SleepFor(absl::Milliseconds(250));
    }
  }

  absl::Status Call(std::string_view method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response) {
    return Retry([&] { return client_.Call(method, request, response); });
  }

 private:
  const Client& client_;
  const absl::Duration patience_;
  const ImportListener& listener_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_SERVER_CALLS_H_
