#ifndef OUTFEED_SERVER_WATCHDOG_WHY_TENSOR_SEARCH_H_
#define OUTFEED_SERVER_WATCHDOG_WHY_TENSOR_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/series/kinds/tensor_kind.h"
#include "server/watchdog/rules/tensor_info.h"
#include "server/watchdog/why/lead_up.h"

namespace outfeed::watchdog {

// One tensor at one moment of one writer's step.
struct Observation {
  const WriterInfo* writer = nullptr;
  TensorInfo info;
  TensorEntry entry;
  // A step may have several updates, as a GAN's has. This is set if one has already made a weight
  // non-finite, and the observation came after it.
  bool after_bad_update = false;
  // This is set on one that came before, if the step's forward pass failed only after.
  bool in_earlier_round = false;

  auto place() const {
    return std::tuple(entry.step, after_bad_update, info.phase, entry.order, info.probe);
  }
};

// Looks through one attempt's stored tensors for non-finite values. It goes by the summaries of
// chunks, and opens only those that hold some. Its arguments must outlive it and its observations.
class TensorSearch {
 public:
  TensorSearch(BlobCache& blobs, const Call& call, const RunView& run, size_t attempt,
               const Snapshot<TensorKind>& snapshot);

  bool empty() const { return streams_.empty(); }

  // Each writer's first harmful tensor in `steps`, of those that share the earliest step and phase.
  absl::StatusOr<std::vector<Observation>> FindFirsts(
      Box steps, absl::FunctionRef<bool(const TensorInfo&)> accept) const;

  absl::StatusOr<std::set<std::string_view>> NamesHarmedIn(const Box& steps) const;

  // The one of `firsts` whose tensor comes first in the model.
  absl::StatusOr<const WriterInfo*> ChooseWriter(std::span<const Observation> firsts) const;

  // All that a writer showed of one step, in order, and each tensor once.
  absl::StatusOr<std::vector<Observation>> ReadStep(const WriterInfo* writer, int64_t step) const;

  // Of a doubtful observation: whether its -Inf is that of a mask.
  absl::StatusOr<bool> IsMask(const Observation& observation) const;

  // The tensor's largest magnitudes before the observation.
  absl::StatusOr<ValuesByStep> LeadUpTo(const Observation& observation) const;

  // The highest step at which its writer logged the tensor.
  int64_t LastStepOf(const Observation& observation) const;

 private:
  using Stream = RecordStream<TensorKind>;
  struct NamedStream {
    std::string_view name;
    const Stream* stream = nullptr;
  };

  StreamReader<TensorKind> Reader(const Stream& stream) const {
    return {blobs_, call_, run_, stream, Detail::kWithoutHistograms};
  }
  // `steps` may shrink meanwhile.
  absl::Status VisitHarm(std::span<const NamedStream> streams, const Box& steps,
                         absl::FunctionRef<bool(const TensorInfo&)> accept,
                         absl::FunctionRef<void(Observation)> visit) const;
  // Those of the tensor's probes and of the tensor.
  std::vector<const Stream*> StreamsOf(const Observation& observation) const;

  BlobCache& blobs_;
  const Call& call_;
  const RunView& run_;
  // In the order of RunView::writers, and so of rank.
  std::map<const WriterInfo*, std::vector<NamedStream>> streams_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_WHY_TENSOR_SEARCH_H_
