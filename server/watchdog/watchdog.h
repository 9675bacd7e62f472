#ifndef OUTFEED_SERVER_WATCHDOG_WATCHDOG_H_
#define OUTFEED_SERVER_WATCHDOG_WATCHDOG_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "outfeed/v1/watchdog.pb.h"
#include "server/base/call.h"
#include "server/runs/catalog.h"

namespace outfeed {

struct QueryParts;

namespace config {
class WatchdogConfig;
}  // namespace config

namespace watchdog {
struct Settings;
}  // namespace watchdog

// The operator's rules and webhooks, checked. Null stands for the defaults.
using WatchdogSettings = std::shared_ptr<const watchdog::Settings>;

// Paths are relative to `folder`.
absl::StatusOr<WatchdogSettings> ReadWatchdogSettings(const config::WatchdogConfig& config,
                                                      const std::filesystem::path& folder);

// The watchdog's hold on one connection of a writer. One thread at a time may call it, and any may
// destroy it, which does not block.
class WriterWatch {
 public:
  virtual ~WriterWatch() = default;

  // The writer's attempt, by the watchdog's own reckoning.
  virtual const std::string& attempt_id() const = 0;

  // Whether the writer has turned out to be of another attempt, and must connect again.
  virtual bool regrouped() const = 0;

  // Notes that the writer is alive.
  virtual void Hear(absl::Time now) = 0;

  // For Batch.rules_json. INVALID_ARGUMENT if it is wrong.
  virtual absl::Status SetRules(std::string_view json) = 0;

  // Judges a cleaned batch before it is stored. `elements` has the bytes of each of its tensors, or
  // an empty string. When it returns, what it found is durable, so no crash loses the alert for an
  // acknowledged batch. Returns the stop if the batch has stopped the writer's attempt.
  virtual absl::StatusOr<std::optional<v1::Stop>> Judge(const v1::Batch& batch,
                                                        std::vector<std::string> elements) = 0;

  // Once the writer's End is durable.
  virtual void End() = 0;
};

// Applies the rules: to each batch as it arrives, and on threads of its own to what spans ranks or
// takes time to show. All that matters is in the store, so several servers may watch one run. Any
// thread may call it.
class Watchdog {
 public:
  // `on_stop` is called, and may block, when one of its own threads has stopped a run.
  static std::unique_ptr<Watchdog> Create(const QueryParts& parts, const WatchdogSettings& settings,
                                          std::function<void(const std::string& run_id)> on_stop);

  // Every WriterWatch must be gone.
  virtual ~Watchdog() = default;

  // Takes on the runs and webhooks that earlier servers left.
  virtual absl::Status Resume() = 0;

  // It blocks. `durable` is the number of the writer's last durable batch.
  virtual absl::StatusOr<std::unique_ptr<WriterWatch>> Watch(const v1::Writer& writer,
                                                             const Enrolment& enrolment,
                                                             const std::string& attempt_id,
                                                             uint64_t durable) = 0;

  // The store has just failed a writer, so no silence up to now is a job's fault. It does not
  // block.
  virtual void NoteOutage() = 0;

  // The operator's rules, which a run's own override.
  virtual v1::RuleSet server_rules() const = 0;

  // The new rules judge running jobs from their next batch on.
  virtual void Reconfigure(const WatchdogSettings& settings) = 0;

  // Has this server take up a run's new rules.
  virtual absl::Status RefreshRules(const std::string& run_id) = 0;

  // Stores the raw tensors that this server holds of a run.
  virtual absl::Status FlushTensors(const std::string& run_id) = 0;

  // Answers GetWhy but for `raw_tensor_id`, for the run's latest attempt if `attempt_id` is empty.
  virtual absl::Status Explain(const Call& call, const RunView& run, std::string_view attempt_id,
                               v1::GetWhyResponse& why) = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_WATCHDOG_WATCHDOG_H_
