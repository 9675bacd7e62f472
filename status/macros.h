// Early returns for absl::Status, which abseil itself does not export.

#ifndef OUTFEED_STATUS_MACROS_H_
#define OUTFEED_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define OUTFEED_RETURN_IF_ERROR(expression)                                 \
  do {                                                                      \
    if (absl::Status outfeed_status = (expression); !outfeed_status.ok()) { \
      return outfeed_status;                                                \
    }                                                                       \
  } while (false)

// OUTFEED_ASSIGN_OR_RETURN(const int size, Measure());
#define OUTFEED_ASSIGN_OR_RETURN(target, ...) \
  OUTFEED_ASSIGN_OR_RETURN_VIA(OUTFEED_CONCAT(outfeed_result_, __LINE__), target, __VA_ARGS__)

#define OUTFEED_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                            \
  if (!result.ok()) return std::move(result).status();    \
  target = *std::move(result)

#define OUTFEED_CONCAT(a, b) OUTFEED_CONCAT_EXPANDED(a, b)
#define OUTFEED_CONCAT_EXPANDED(a, b) a##b

#endif  // OUTFEED_STATUS_MACROS_H_
