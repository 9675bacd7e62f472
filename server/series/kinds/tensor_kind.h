#ifndef OUTFEED_SERVER_SERIES_KINDS_TENSOR_KIND_H_
#define OUTFEED_SERVER_SERIES_KINDS_TENSOR_KIND_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/series/kinds/extent.h"
#include "server/series/kinds/scalar_kind.h"
#include "tensor/summary.h"

namespace outfeed {

// As in TensorRecord, with the numbers of its enums.
struct TensorForm {
  int dtype = 0;
  int role = 0;
  std::vector<int64_t> shape;
  // 0 if the writer did not say, and then the two flags say nothing either.
  int phase = 0;
  bool probe = false;
  bool of_output = false;

  static TensorForm Of(const v1::TensorRecord& record);
};

// A TensorRecord of batch.proto, once summarised.
struct TensorEntry : Stamp {
  TensorForm form;
  uint64_t order = 0;
  uint32_t microbatch = 0;
  double loss_scale = 0;
  bool step_skipped = false;
  TensorSummary summary;
};

// Merged summaries without their histograms, which would be too large for every cell of a grid.
struct TensorMoments {
  TensorSummary summary;

  void Add(const TensorEntry& entry);
  void Add(const TensorMoments& other) { summary.Merge(other.summary); }
  void Encode(std::string& out) const;
  static TensorMoments Decode(ByteReader& in);
};

// Merged summaries, and the form of the last record of the highest step.
struct TensorTotal {
  TensorSummary summary;
  int64_t form_step = Interval::kMin;
  TensorForm form;

  void Add(const TensorEntry& entry) { Add(entry.summary, entry.step, entry.form); }
  void Add(const TensorTotal& other) { Add(other.summary, other.form_step, other.form); }
  void Encode(std::string& out) const;
  static TensorTotal Decode(ByteReader& in);

 private:
  void Add(const TensorSummary& more, int64_t step, const TensorForm& its_form);
};

// See kinds.h.
struct TensorKind {
  static constexpr char kTag = 't';
  static constexpr v1::SeriesKind kSeriesKind = v1::SERIES_KIND_TENSOR;
  static constexpr int kTallyField = v1::Tally::kTensorsFieldNumber;
  static constexpr std::string_view kSingular = "tensor";
  static constexpr std::string_view kPlural = "tensor summaries";
  using Record = TensorEntry;
  using CellStats = TensorMoments;
  using TotalStats = TensorTotal;
  static constexpr size_t kRecordsPerCell = 8;
  static constexpr size_t kMaxChunkRecords = 32;

  static const auto& ListIn(const v1::Batch& batch) { return batch.tensors(); }
  static auto& ListIn(v1::Batch& batch) { return *batch.mutable_tensors(); }
  // Gives it a summary if it has none.
  static absl::Status Check(v1::TensorRecord& record);
  static absl::StatusOr<TensorEntry> FromMessage(const Stamp& stamp,
                                                 const v1::TensorRecord& record);
  static void ToMessage(const TensorEntry& entry, v1::TensorRecord& record);

  static std::string EncodeChunk(std::span<const TensorEntry> entries);
  static absl::StatusOr<std::vector<TensorEntry>> DecodeChunk(std::string_view bytes,
                                                              Detail detail);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_KINDS_TENSOR_KIND_H_
