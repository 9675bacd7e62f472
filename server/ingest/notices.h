#ifndef OUTFEED_SERVER_INGEST_NOTICES_H_
#define OUTFEED_SERVER_INGEST_NOTICES_H_

#include <optional>
#include <string>

#include "server/runs/lineage.h"

namespace outfeed {

// What a job should be told of the other runs of its name, if anything. Of an attempt's ranks only
// the lowest is told.
std::optional<std::string> NoticeFor(const Lineage& lineage, Slot slot, absl::Time now);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_INGEST_NOTICES_H_
