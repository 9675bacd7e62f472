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

// The dtype and role are the numbers of their protobuf enums.
struct TensorForm {
  int dtype = 0;
  int role = 0;
  std::vector<int64_t> shape;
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

struct TensorKind {
  static constexpr char kTag = 't';
  using Record = TensorEntry;
  using CellStats = TensorMoments;
  using TotalStats = TensorTotal;
  static constexpr size_t kRecordsPerCell = 8;

  static std::string EncodeChunk(std::span<const TensorEntry> entries);
  static absl::StatusOr<std::vector<TensorEntry>> DecodeChunk(std::string_view bytes,
                                                              Detail detail);
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_KINDS_TENSOR_KIND_H_
