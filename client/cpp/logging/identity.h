// Who a writer is: its run, its rank and the launch that it belongs to.

#ifndef OUTFEED_CLIENT_CPP_LOGGING_IDENTITY_H_
#define OUTFEED_CLIENT_CPP_LOGGING_IDENTITY_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cpp/base/warner.h"
#include "client/cpp/logging/run_options.h"
#include "outfeed/v1/writer.pb.h"

namespace outfeed {

// Describes this process, from `options` and from its launcher's variables. A bad option is an
// error, while a bad variable is warned of and ignored.
absl::StatusOr<v1::Writer> DescribeWriter(std::string_view run, const RunOptions& options,
                                          Warner& warner);

// Describes this process as forked from `parent`.
v1::Writer DescribeChild(const v1::Writer& parent);

// The writer's place among the ranks of its host, or nothing if it is alone there.
std::optional<uint32_t> RankOnSharedHost(const v1::Writer& writer);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_IDENTITY_H_
