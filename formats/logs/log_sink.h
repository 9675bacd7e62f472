// What a training log holds, whatever its format.

#ifndef OUTFEED_FORMATS_LOGS_LOG_SINK_H_
#define OUTFEED_FORMATS_LOGS_LOG_SINK_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "tensor/dtype.h"
#include "tensor/summary.h"

namespace outfeed::logs {

// As the server has them.
inline constexpr size_t kMaxNameBytes = 1024;
inline constexpr uint32_t kMaxRank = (1 << 20) - 1;

struct Stamp {
  int64_t step = 0;
  // -1 for none.
  int64_t epoch = -1;
  // Milliseconds since 1970 UTC.
  std::optional<int64_t> time_ms;
  uint64_t count = 1;
  uint32_t rank = 0;
};

struct NamedValue {
  std::string_view name;
  double value = 0;
};

// The numbers are those of outfeed.v1.TensorRole.
enum class TensorRole { kInput = 1, kActivation, kGradient, kWeight, kOther };

struct LoggedTensor {
  DType dtype = DType::kFloat64;
  std::vector<int64_t> shape;
  TensorRole role = TensorRole::kOther;
  uint64_t order = 0;
  uint32_t microbatch = 0;
  double loss_scale = 0;
  bool step_skipped = false;
  TensorSummary summary;
};

// Takes the content of a log, in the order of the file. No row is empty, names are valid names of
// series, and summaries are consistent. An error ends the reading, and is passed on as it is.
class LogSink {
 public:
  virtual ~LogSink() = default;

  virtual absl::Status Scalars(const Stamp& stamp, std::span<const NamedValue> values) = 0;
  virtual absl::Status Tensor(const Stamp& stamp, std::string_view name,
                              const LoggedTensor& tensor) = 0;
  // The log's hyperparameters, as a JSON object. They come after the records that are read with
  // them.
  virtual absl::Status Config(std::string_view /*json*/) { return absl::OkStatus(); }
};

// Why no series can have this name, if so.
inline std::optional<std::string> FaultOfName(std::string_view name) {
  if (name.empty()) return "a value has no name";
  if (name.size() > kMaxNameBytes) {
    return absl::StrCat("the name ", Quoted(name), " has ", name.size(),
                        " bytes, past the limit of ", kMaxNameBytes);
  }
  if (IsUtf8(name)) return std::nullopt;
  return absl::StrCat("the name ", Quoted(name), " is not UTF-8 text");
}

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_LOG_SINK_H_
