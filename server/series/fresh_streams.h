#ifndef OUTFEED_SERVER_SERIES_FRESH_STREAMS_H_
#define OUTFEED_SERVER_SERIES_FRESH_STREAMS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/series/kinds/scalar_kind.h"
#include "server/series/segment.h"
#include "server/series/kinds/tensor_kind.h"

namespace outfeed {

namespace v1 {
class Batch;
class ScalarRows;
}  // namespace v1

// Checks that the columns agree with each other and refer to fewer than `names`.
absl::Status CheckRows(const v1::ScalarRows& rows, size_t names);

// The records of a stream that are still in the journal.
template <typename Kind>
struct FreshStream {
  FirstRecord first;
  std::vector<typename Kind::Record> records;
};

// By slot and name.
template <typename Kind>
using FreshStreams = std::map<uint8_t, absl::node_hash_map<std::string, FreshStream<Kind>>>;

// Sorts the records of a journalled batch into their streams, if `wanted` accepts their name.
template <typename Kind>
absl::Status AddBatch(const v1::Batch& batch, uint8_t slot, uint64_t number,
                      absl::FunctionRef<bool(std::string_view)> wanted,
                      FreshStreams<Kind>& streams);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_FRESH_STREAMS_H_
