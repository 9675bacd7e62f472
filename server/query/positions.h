// Positions as bytes, for tail cursors and for where the log buffer was cleared.

#ifndef OUTFEED_SERVER_QUERY_POSITIONS_H_
#define OUTFEED_SERVER_QUERY_POSITIONS_H_

#include <optional>
#include <string>
#include <string_view>

#include "server/series/snapshot.h"

namespace outfeed {

std::string EncodePositions(const RunView& run, const Positions& positions);

// nullopt unless the bytes are positions in this very run.
std::optional<Positions> DecodePositions(const RunView& run, std::string_view bytes);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_POSITIONS_H_
