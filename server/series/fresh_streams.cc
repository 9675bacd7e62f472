#include "server/series/fresh_streams.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "outfeed/v1/batch.pb.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Finds the stream for each name of one batch, looking each up once.
template <typename Kind>
class Router {
 public:
  Router(const v1::Batch& batch, absl::FunctionRef<bool(std::string_view)> wanted,
         FreshStreams<Kind>::mapped_type& streams)
      : batch_(batch), wanted_(wanted), streams_(streams), targets_(batch.names_size()) {
    if (streams.empty()) streams.reserve(batch.names_size());
  }

  // Null for a name that is not wanted.
  std::vector<typename Kind::Record>* To(uint32_t name_index, const Stamp& stamp, uint32_t place) {
    auto& target = targets_[name_index];
    if (!target.has_value()) [[unlikely]] {
      target = nullptr;
      if (const std::string& name = batch_.names(name_index); wanted_(name)) {
        const auto [stream, is_new] = streams_.try_emplace(name);
        if (is_new) stream->second.first = {stamp.batch, place, stamp.time_ms, stamp.step};
        target = &stream->second.records;
      }
    }
    return *target;
  }

 private:
  const v1::Batch& batch_;
  const absl::FunctionRef<bool(std::string_view)> wanted_;
  FreshStreams<Kind>::mapped_type& streams_;
  std::vector<std::optional<std::vector<typename Kind::Record>*>> targets_;
};

absl::Status Route(const v1::Batch& batch, int64_t number, Router<ScalarKind>& router) {
  const v1::ScalarRows& rows = batch.scalars();
  if (!CheckRows(rows, batch.names_size()).ok()) return Damaged("a batch of the journal");
  const uint32_t* const name_indexes = rows.name_indexes().data();
  const double* const values = rows.values().data();
  uint32_t place = 0;
  for (int row = 0; row < rows.steps_size(); ++row) {
    const Stamp stamp = {rows.steps(row), rows.times_ms(row),
                         rows.epochs().empty() ? kNoEpoch : rows.epochs(row), number};
    const uint64_t count = rows.counts().empty() ? 1 : rows.counts(row);
    for (const uint32_t end = place + rows.sizes(row); place < end; ++place) {
      if (auto* points = router.To(name_indexes[place], stamp, place)) {
        points->push_back({stamp, values[place], count});
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Route(const v1::Batch& batch, int64_t number, Router<TensorKind>& router) {
  for (int place = 0; place < batch.tensors_size(); ++place) {
    const v1::TensorRecord& record = batch.tensors(place);
    if (std::cmp_greater_equal(record.name_index(), batch.names_size())) {
      return Damaged("a batch of the journal");
    }
    const Stamp stamp = {record.step(), record.time_ms(),
                         record.has_epoch() ? record.epoch() : kNoEpoch, number};
    auto* entries = router.To(record.name_index(), stamp, place);
    if (entries == nullptr) continue;
    absl::StatusOr<TensorSummary> summary = FromProto(record.summary());
    if (!summary.ok()) return Damaged("a tensor summary of the journal");
    const auto& shape = record.tensor().shape();
    entries->push_back({stamp,
                        {record.tensor().dtype(), record.role(), {shape.begin(), shape.end()}},
                        record.order(),
                        record.microbatch(),
                        record.loss_scale(),
                        record.step_skipped(),
                        *std::move(summary)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckRows(const v1::ScalarRows& rows, size_t names) {
  const struct {
    std::string_view name;
    int size;
    bool may_be_empty;
  } columns[] = {{"times_ms", rows.times_ms_size(), false},
                 {"sizes", rows.sizes_size(), false},
                 {"epochs", rows.epochs_size(), true},
                 {"counts", rows.counts_size(), true},
                 {"orders", rows.orders_size(), true}};
  for (const auto& column : columns) {
    if (column.size == rows.steps_size() || (column.may_be_empty && column.size == 0)) continue;
    return absl::InvalidArgumentError(absl::StrFormat("the scalars have %d steps but %d %s",
                                                      rows.steps_size(), column.size, column.name));
  }
  const uint64_t size = std::accumulate(rows.sizes().begin(), rows.sizes().end(), uint64_t{0});
  if (std::cmp_not_equal(size, rows.values_size()) ||
      std::cmp_not_equal(size, rows.name_indexes_size())) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the scalars' sizes add up to %d, but there are %d values and %d name_indexes", size,
        rows.values_size(), rows.name_indexes_size()));
  }
  uint32_t highest = 0;
  for (const uint32_t index : rows.name_indexes()) highest = std::max(highest, index);
  if (size > 0 && highest >= names) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a scalar has the name index %d, but the batch has %d names", highest, names));
  }
  return absl::OkStatus();
}

template <typename Kind>
absl::Status AddBatch(const v1::Batch& batch, uint8_t slot, uint64_t number,
                      absl::FunctionRef<bool(std::string_view)> wanted,
                      FreshStreams<Kind>& streams) {
  Router<Kind> router(batch, wanted, streams[slot]);
  return Route(batch, static_cast<int64_t>(number), router);
}

template absl::Status AddBatch<ScalarKind>(const v1::Batch&, uint8_t, uint64_t,
                                           absl::FunctionRef<bool(std::string_view)>,
                                           FreshStreams<ScalarKind>&);
template absl::Status AddBatch<TensorKind>(const v1::Batch&, uint8_t, uint64_t,
                                           absl::FunctionRef<bool(std::string_view)>,
                                           FreshStreams<TensorKind>&);

}  // namespace outfeed
