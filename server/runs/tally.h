// Numbers of records by kind. These go by the fields of Tally, so none of them names a kind.

#ifndef OUTFEED_SERVER_RUNS_TALLY_H_
#define OUTFEED_SERVER_RUNS_TALLY_H_

#include <cstdint>

#include "google/protobuf/message.h"
#include "outfeed/v1/writer.pb.h"

namespace outfeed {

// `field` is the number of one of Tally's fields.
void AddCount(int field, uint64_t count, v1::Tally& tally);

// Either may be any message that has Tally's fields by name, such as a Dropped or a Gap.
void AddCounts(const google::protobuf::Message& from, google::protobuf::Message& to);

// Never below 0.
v1::Tally Minus(const v1::Tally& whole, const v1::Tally& part);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_RUNS_TALLY_H_
