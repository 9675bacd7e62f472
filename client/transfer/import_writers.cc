#include "client/transfer/import_writers.h"

#include <unistd.h>

#include <chrono>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cpp/base/process.h"
#include "client/transfer/run_records.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr std::string_view kWrite = "/outfeed.v1.IngestService/Write";
// Over all ranks.
constexpr size_t kMaxGatheredBytes = 16 << 20;

}  // namespace

std::string NewImportId() {
  std::random_device random;
  return absl::StrFormat("%08x%04x", random(), random() & 0xffff);
}

ImportWriters::ImportWriters(ServerCalls& calls, std::string run, Guards guards,
                             ImportResult& result)
    : calls_(calls),
      run_(std::move(run)),
      id_("import-" + NewImportId() + NewImportId()),
      guards_(std::move(guards)),
      result_(result) {}

v1::WriteRequest ImportWriters::RequestOf(uint32_t rank) const {
  v1::WriteRequest request;
  request.mutable_hello()->set_run_id(run_id_);
  v1::Writer& writer = *request.mutable_hello()->mutable_writer();
  writer.set_id(absl::StrCat(id_, "-", rank));
  writer.set_run(run_);
  writer.set_kind(v1::WRITER_KIND_SIDE_JOB);
  writer.set_rank(rank);
  writer.set_host(HostName());
  writer.set_pid(getpid());
  *writer.mutable_source() = source_;
  return request;
}

absl::Status ImportWriters::Enrol(uint32_t rank) {
  v1::WriteResponse response;
  return calls_.Call(kWrite, RequestOf(rank), response);
}

absl::Status ImportWriters::Add(const logs::Stamp& stamp, std::span<const Scalar> values) {
  Writer& writer = writers_[stamp.rank];
  const size_t before = writer.builder.bytes();
  writer.builder.AddRow(values,
                        {stamp.step, stamp.epoch, *stamp.time_ms, stamp.count, writer.rows++});
  return SendIfFull(stamp.rank, writer, before);
}

absl::Status ImportWriters::Add(const logs::Stamp& stamp, std::string_view name,
                                const logs::LoggedTensor& tensor) {
  Writer& writer = writers_[stamp.rank];
  const size_t before = writer.builder.bytes();
  v1::TensorRecord record;
  ToProto(stamp, tensor, record);
  record.set_name_index(*writer.builder.Intern(name));
  v1::Batch& batch = writer.builder.Extend(record.SpaceUsedLong());
  *batch.add_tensors() = std::move(record);
  return SendIfFull(stamp.rank, writer, before);
}

void ImportWriters::AddConfig(uint32_t rank, std::string_view json) {
  v1::ConfigUpdate& update = *writers_[rank].builder.Extend(json.size()).add_config_updates();
  update.set_json(json);
  // The latest update of a key wins, so this one yields to any job's.
  update.set_time_ms(1);
  gathered_bytes_ += json.size();
}

absl::Status ImportWriters::SendIfFull(uint32_t rank, Writer& writer, size_t bytes_before) {
  gathered_bytes_ += writer.builder.bytes() - bytes_before;
  if (writer.builder.full()) return Send(rank, writer);
  return gathered_bytes_ > kMaxGatheredBytes ? SendAll() : absl::OkStatus();
}

absl::Status ImportWriters::Send(uint32_t rank, Writer& writer) {
  OUTFEED_RETURN_IF_ERROR(Settle());
  OUTFEED_RETURN_IF_ERROR(guards_.before_batch());
  gathered_bytes_ -= writer.builder.bytes();
  v1::WriteRequest request = RequestOf(rank);
  v1::Batch& batch = *request.add_batches() = std::move(*writer.builder.Finish());
  batch.set_number(++writer.batches);
  sent_ = {static_cast<uint64_t>(batch.scalars().values_size()),
           static_cast<uint64_t>(batch.tensors_size())};
  result_.began = true;
  delivery_ = std::async(std::launch::async, [this, request = std::move(request)] {
    v1::WriteResponse response;
    OUTFEED_RETURN_IF_ERROR(calls_.Retry([&] {
      OUTFEED_RETURN_IF_ERROR(guards_.before_try());
      return calls_.client().Call(kWrite, request, response);
    }));
    // A side job is told nothing but that its run is deleted.
    if (!response.state().notices().empty()) {
      return absl::FailedPreconditionError(response.state().notices(0));
    }
    if (response.state().rejections().empty()) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat("the server refused a part of the log: ",
                                                      response.state().rejections(0).reason()));
  });
  return absl::OkStatus();
}

absl::Status ImportWriters::SendAll() {
  for (auto& [rank, writer] : writers_) {
    if (!writer.builder.empty()) OUTFEED_RETURN_IF_ERROR(Send(rank, writer));
  }
  return absl::OkStatus();
}

absl::Status ImportWriters::Flush() {
  OUTFEED_RETURN_IF_ERROR(SendAll());
  return Settle();
}

absl::Status ImportWriters::Settle() {
  if (!delivery_.valid()) return absl::OkStatus();
  if (delivery_.wait_for(std::chrono::seconds(10)) == std::future_status::timeout)
    guards_.on_delay();
  absl::Status status = delivery_.get();
  in_doubt_ |= absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
  if (status.ok()) {
    result_.added.points += sent_.points;
    result_.added.tensors += sent_.tensors;
  }
  return status;
}

}  // namespace outfeed
