#ifndef OUTFEED_CLIENT_CPP_LOGGING_RUN_H_
#define OUTFEED_CLIENT_CPP_LOGGING_RUN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "client/cpp/base/json.h"
#include "client/cpp/decoding/options.h"
#include "client/cpp/logging/run_options.h"
#include "tensor/dtype.h"
#include "tensor/tensor_view.h"

namespace outfeed {

class OpenRun;

struct CtcOptions {
  std::optional<int64_t> step;
  std::optional<int64_t> epoch;
  BatchLayout layout;
  DecodeOptions decoding;
  std::optional<absl::Time> time;
};

// Logs one process's part of a training run.
//
//   absl::StatusOr<Run> run = Run::Open("speech/baseline", {.config = {{"lr", 3e-3}}});
//   if (!run.ok()) return run.status();
//   for (int step = 0; step < steps && !run->should_stop(); ++step) {
//     run->Log({{"loss", Train(batch)}}, {.step = step, .count = batch.size()});
//   }
//   return run->Close();
//
// Logging copies its arguments and returns. It waits only if the job has outrun the server or the
// disk by a whole limit of RunOptions. It gives no error that could end a job: what cannot be
// logged gets one warning and makes a gap, and the rest of the call is kept. Any thread may call
// any method, and so may a forked child.
class Run {
 public:
  // Fails only for a bad name or option. It needs no server.
  static absl::StatusOr<Run> Open(std::string_view name, const RunOptions& options = {});

  // A Run that was moved from may only be destroyed or assigned to.
  Run(Run&& other) noexcept;
  Run& operator=(Run&& other) noexcept;

  // Flushes and ends a run that is still open. Since main may be returning an error, the run counts
  // as finished only once the process exits with 0, opens another run or has gone on for 2 s. An
  // open run is also closed by exit(), as failed unless the status is 0, by std::terminate(), and,
  // as stopped, by SIGTERM and SIGINT.
  ~Run();

  // Logs one row. It is quickest when the names come in the same order each time.
  void Log(absl::Span<const Scalar> values, const LogOptions& options = {});

  // Logs the summary of a tensor whose elements are row-major.
  void LogTensor(std::string_view name, const TensorView& tensor,
                 const TensorOptions& options = {});
  void LogTensor(std::string_view name, DType dtype, std::span<const std::byte> bytes,
                 absl::Span<const int64_t> shape, const TensorOptions& options = {});
  // For a vector, array or span of numbers: LogTensor("fc1/output", values, {32, 128}).
  template <std::ranges::contiguous_range Elements>
  void LogTensor(std::string_view name, const Elements& elements, absl::Span<const int64_t> shape,
                 const TensorOptions& options = {}) {
    LogTensor(name, DTypeOf<std::ranges::range_value_t<Elements>>(),
              std::as_bytes(std::span(elements)), shape, options);
  }

  // Has the server decode `emissions`, [rows, frames, classes], and compare the results with
  // `references`, of which there is one for each row or for each real row. All calls with one name
  // and step make one point of the series NAME/cer and one of NAME/wer.
  void LogCtc(std::string_view name, const TensorView& emissions,
              const std::vector<Transcript>& references, const EmissionFormat& format,
              const CtcOptions& options = {});

  // Logs a binary classifier's samples. All calls with one name and step make one point of that
  // series: the area under the ROC curve.
  void LogPredictions(std::string_view name, absl::Span<const double> scores,
                      const std::vector<bool>& labels, const PredictionOptions& options = {});

  // Each key replaces that key of the run's config.
  void UpdateConfig(const Json::Members& config);

  // Replaces this attempt's watchdog rules. Each is a Rule of watchdog.proto, and a wrong one gives
  // a warning.
  //
  //   run.SetRules({Json::Object({{"rule", "divergence"}, {"action", "stop"}})});
  void SetRules(const std::vector<Json>& rules, const std::vector<std::string>& loss_names = {});

  // Whether an operator or the server has asked the job to stop. It reads only a flag. Once it has
  // returned true, a warning has given the reason, and the run ends as stopped and not as finished.
  bool should_stop() const;
  std::string stop_reason() const;

  // As given, or as found in the environment. A world size of 0 is unknown.
  uint32_t rank() const;
  uint32_t world_size() const;

  // Returns OK once all that was logged is durable on the server, also by forked children. Gives
  // DEADLINE_EXCEEDED while some still waits, DATA_LOSS once if some was refused, dropped or lost,
  // and the server's own status, at once, if it refuses this writer.
  absl::Status Flush(absl::Duration timeout = absl::Seconds(10));

  // The same, and ends this writer. What is still unacknowledged stays in the spool. The timeout is
  // by default RunOptions::close_timeout. The run is failed if an exception is unwinding the stack
  // or being handled.
  absl::Status Close(std::optional<absl::Duration> timeout = std::nullopt);
  // Closes, and marks the run as failed.
  absl::Status Fail(std::string_view message, std::optional<absl::Duration> timeout = std::nullopt);

 private:
  explicit Run(std::shared_ptr<OpenRun> open);

  template <typename T>
  static constexpr DType DTypeOf() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "pass the DType and the bytes");
    constexpr bool kSigned = std::is_signed_v<T>;
    if (std::is_same_v<T, bool>) return DType::kBool;
    if (std::is_floating_point_v<T>) {
      return sizeof(T) == 8 ? DType::kFloat64 : sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat16;
    }
    if (sizeof(T) == 1) return kSigned ? DType::kInt8 : DType::kUint8;
    if (sizeof(T) == 2) return kSigned ? DType::kInt16 : DType::kUint16;
    if (sizeof(T) == 4) return kSigned ? DType::kInt32 : DType::kUint32;
    return kSigned ? DType::kInt64 : DType::kUint64;
  }

  // One that was thrown since this object was made, and is unwinding the stack or being handled.
  std::optional<std::string> ExceptionAtHand() const;

  std::shared_ptr<OpenRun> open_;
  // Those already in flight when this object was made.
  int uncaught_exceptions_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_RUN_H_
