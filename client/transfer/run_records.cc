#include "client/transfer/run_records.h"

#include <algorithm>
#include <utility>

#include "outfeed/v1/transfer.pb.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"

namespace outfeed {
namespace {

absl::Status VisitPage(const v1::Points& page, PointVisitor visit) {
  const int size = page.steps_size();
  const auto is_listed = [&](uint32_t index) {
    return std::cmp_less(index, page.attempt_ids_size());
  };
  if (page.values_size() != size || page.counts_size() != size || page.ranks_size() != size ||
      page.epochs_size() != size || page.times_ms_size() != size ||
      page.attempt_indexes_size() != size ||
      !std::ranges::all_of(page.attempt_indexes(), is_listed)) {
    return absl::InternalError("the server sent a page of history whose columns disagree");
  }
  for (int i = 0; i < size; ++i) {
    OUTFEED_RETURN_IF_ERROR(
        visit({page.steps(i), page.epochs(i), page.times_ms(i), page.counts(i), page.ranks(i)},
              page.attempt_ids(page.attempt_indexes(i)), page.values(i)));
  }
  return absl::OkStatus();
}

absl::StatusOr<logs::LoggedTensor> TensorOf(const v1::TensorRecord& record) {
  logs::LoggedTensor tensor = {
      .shape = {record.tensor().shape().begin(), record.tensor().shape().end()},
      .role = static_cast<logs::TensorRole>(record.role()),
      .order = record.order(),
      .microbatch = record.microbatch(),
      .loss_scale = record.loss_scale(),
      .step_skipped = record.step_skipped()};
  OUTFEED_ASSIGN_OR_RETURN(tensor.dtype, DTypeFromNumber(record.tensor().dtype()));
  OUTFEED_ASSIGN_OR_RETURN(tensor.summary, FromProto(record.summary()));
  return tensor;
}

}  // namespace

absl::Status VisitPoints(const Client& client, std::string_view run, std::string_view name,
                         const PointSelection& selection, PointVisitor visit) {
  absl::Status visited;
  OUTFEED_RETURN_IF_ERROR(
      client.ReadHistory(run, name, selection, [&](v1::GetHistoryResponse& page) {
        visited = VisitPage(page.points(), visit);
        return visited.ok();
      }));
  return visited;
}

absl::Status VisitTensors(const Client& client, std::string_view run, std::string_view name,
                          const PointSelection& selection, TensorVisitor visit) {
  v1::GetTensorHistoryRequest request;
  request.set_run(run);
  request.set_name(name);
  ToProto(selection, *request.mutable_selection());
  do {
    v1::GetTensorHistoryResponse page;
    OUTFEED_RETURN_IF_ERROR(
        client.Call("/outfeed.v1.TransferService/GetTensorHistory", request, page));
    for (const v1::StoredTensorRecord& stored : page.records()) {
      const v1::TensorRecord& record = stored.record();
      const logs::Stamp stamp = {.step = record.step(),
                                 .epoch = record.has_epoch() ? record.epoch() : -1,
                                 .time_ms = record.time_ms(),
                                 .rank = stored.rank()};
      OUTFEED_ASSIGN_OR_RETURN(const logs::LoggedTensor tensor, TensorOf(record));
      OUTFEED_RETURN_IF_ERROR(visit(stamp, stored.attempt_id(), tensor));
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

void ToProto(const logs::Stamp& stamp, const logs::LoggedTensor& tensor, v1::TensorRecord& record) {
  record.set_step(stamp.step);
  if (stamp.epoch >= 0) record.set_epoch(stamp.epoch);
  record.set_time_ms(*stamp.time_ms);
  record.set_order(tensor.order);
  record.set_role(static_cast<v1::TensorRole>(tensor.role));
  record.set_microbatch(tensor.microbatch);
  record.set_loss_scale(tensor.loss_scale);
  record.set_step_skipped(tensor.step_skipped);
  record.mutable_tensor()->set_dtype(static_cast<v1::DType>(tensor.dtype));
  record.mutable_tensor()->mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  ToProto(tensor.summary, *record.mutable_summary());
}

}  // namespace outfeed
