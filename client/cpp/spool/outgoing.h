#ifndef OUTFEED_CLIENT_CPP_SPOOL_OUTGOING_H_
#define OUTFEED_CLIENT_CPP_SPOOL_OUTGOING_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "outfeed/v1/ingest.pb.h"
#include "outfeed/v1/writer.pb.h"

namespace outfeed {

// A v1::Batch as it is spooled and sent.
using BatchBytes = std::shared_ptr<const std::string>;

// What to send a server that needs a certain number next: nothing for now, that batch, word that
// it and perhaps more are lost, or the writer's end.
using Outgoing = std::variant<std::monostate, BatchBytes, v1::Skip, v1::End>;

inline v1::Skip SkipOf(uint64_t first, uint64_t last, std::string_view reason) {
  v1::Skip skip;
  skip.set_first_number(first);
  skip.set_last_number(last);
  skip.set_reason(reason);
  return skip;
}

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_SPOOL_OUTGOING_H_
