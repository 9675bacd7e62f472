#ifndef OUTFEED_SERVER_SERVICES_RETRY_H_
#define OUTFEED_SERVER_SERVICES_RETRY_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/message_lite.h"

namespace outfeed {

// Runs `query`, an absl::Status(), again if sealing took something away from under it.
template <typename Query>
absl::Status RetryIfAborted(google::protobuf::MessageLite& response, Query query) {
  absl::Status status;
  for (int tries = 0; tries < 3; ++tries) {
    response.Clear();
    status = query();
    if (!absl::IsAborted(status)) return status;
  }
  return absl::DataLossError(
      absl::StrCat("the store is damaged, or the query is too slow to keep up with sealing: ",
                   status.message()));
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_RETRY_H_
