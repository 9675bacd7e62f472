#ifndef OUTFEED_SERVER_SERIES_FRESH_STREAMS_H_
#define OUTFEED_SERVER_SERIES_FRESH_STREAMS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/series/kinds/kinds.h"
#include "server/series/segment.h"
#include "status/macros.h"

namespace outfeed {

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
absl::Status AddBatch(const v1::Batch& batch, uint8_t slot, int64_t number,
                      absl::FunctionRef<bool(std::string_view)> wanted,
                      FreshStreams<Kind>& streams) {
  auto& by_name = streams[slot];
  if (by_name.empty()) by_name.reserve(batch.names_size());
  // Each name is looked up once. Null stands for one that is not wanted.
  std::vector<std::optional<std::vector<typename Kind::Record>*>> targets(batch.names_size());
  const auto target_of = [&](uint32_t name_index, uint32_t place, const Stamp& stamp) {
    auto& target = targets[name_index];
    if (!target.has_value()) [[unlikely]] {
      target = nullptr;
      if (const std::string& name = batch.names(name_index); wanted(name)) {
        const auto [stream, is_new] = by_name.try_emplace(name);
        if (is_new) stream->second.first = {stamp.batch, place, stamp.time_ms, stamp.step};
        target = &stream->second.records;
      }
    }
    return *target;
  };

  if constexpr (std::is_same_v<Kind, ScalarKind>) {
    if (!CheckRows(batch.scalars(), targets.size()).ok()) return Damaged("a batch of the journal");
    ForEachPoint(batch.scalars(), number, [&](uint32_t name, uint32_t place, const Point& point) {
      if (auto* points = target_of(name, place, point)) points->push_back(point);
    });
  } else {
    for (uint32_t place = 0; const auto& message : Kind::ListIn(batch)) {
      if (message.name_index() >= targets.size()) return Damaged("a batch of the journal");
      const Stamp stamp = {message.step(), message.time_ms(),
                           message.has_epoch() ? message.epoch() : kNoEpoch, number};
      auto* records = target_of(message.name_index(), place++, stamp);
      if (records == nullptr) continue;
      OUTFEED_ASSIGN_OR_RETURN(records->emplace_back(), Kind::FromMessage(stamp, message));
    }
  }
  return absl::OkStatus();
}

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_FRESH_STREAMS_H_
