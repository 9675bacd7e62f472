// A kind of record is a struct that tells the journal, the sealer, salvage and the queries all that
// they need to know of it:
//
//   kTag              the byte that it is stored under, for ever
//   kSeriesKind       what ListSeries calls it
//   kTallyField       the field of Tally that counts it; Dropped, Gap and GapRecord have that too
//   kPlural           for messages
//   Record            one record, derived from Stamp
//   CellStats         the summary that is kept for each kRecordsPerCell records
//   TotalStats        the summary that is kept for each whole piece
//   kMaxChunkRecords, EncodeChunk and DecodeChunk
//
// Scalars arrive as columns. Any other kind arrives as a list of messages in the Batch, each with a
// name_index, step, epoch and time_ms, and so has these too:
//
//   kSingular         for messages
//   ListIn            that list
//   Check             refuses a message, or completes it for the journal
//   FromMessage       its Record

#ifndef OUTFEED_SERVER_SERIES_KINDS_KINDS_H_
#define OUTFEED_SERVER_SERIES_KINDS_KINDS_H_

#include <tuple>
#include <type_traits>

#include "absl/status/status.h"
#include "server/series/kinds/scalar_kind.h"
#include "server/series/kinds/tensor_kind.h"

namespace outfeed {

// One `Of<Kind>` for each kind. This is the list to add one to.
template <template <typename> typename Of>
using PerKind = std::tuple<Of<ScalarKind>, Of<TensorKind>>;

using Kinds = PerKind<std::type_identity_t>;

// Calls `visit`, an absl::Status(Kind), for each kind until one fails.
template <typename Visit>
absl::Status ForEachKind(Visit visit) {
  absl::Status status;
  std::apply([&](auto... kinds) { return ((status = visit(kinds)).ok() && ...); }, Kinds());
  return status;
}

// Calls `visit` for the kind that is stored under `tag`.
template <typename Visit>
absl::Status WithKind(char tag, Visit visit) {
  bool is_known = false;
  const absl::Status status = ForEachKind([&]<typename Kind>(Kind kind) {
    is_known |= Kind::kTag == tag;
    return Kind::kTag == tag ? visit(kind) : absl::OkStatus();
  });
  return is_known ? status : Damaged("the kind of a series");
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_KINDS_KINDS_H_
