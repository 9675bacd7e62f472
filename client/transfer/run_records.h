// Reads all that a run holds under one name, a page at a time, in the terms of formats/logs.

#ifndef OUTFEED_CLIENT_TRANSFER_RUN_RECORDS_H_
#define OUTFEED_CLIENT_TRANSFER_RUN_RECORDS_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "client/cpp/reading/client.h"
#include "formats/logs/log_sink.h"
#include "outfeed/v1/batch.pb.h"

namespace outfeed {

// `attempt_id` is empty for a side job. An error ends the reading.
using PointVisitor =
    absl::FunctionRef<absl::Status(const logs::Stamp&, std::string_view attempt_id, double value)>;
using TensorVisitor = absl::FunctionRef<absl::Status(
    const logs::Stamp&, std::string_view attempt_id, const logs::LoggedTensor&)>;

// These two go in step order.
absl::Status VisitPoints(const Client& client, std::string_view run, std::string_view name,
                         const PointSelection& selection, PointVisitor visit);
absl::Status VisitTensors(const Client& client, std::string_view run, std::string_view name,
                          const PointSelection& selection, TensorVisitor visit);

// Without its name. `stamp` must have a time.
void ToProto(const logs::Stamp& stamp, const logs::LoggedTensor& tensor, v1::TensorRecord& record);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_RUN_RECORDS_H_
