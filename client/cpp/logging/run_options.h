// The options of Run and of its logging calls.

#ifndef OUTFEED_CLIENT_CPP_LOGGING_RUN_OPTIONS_H_
#define OUTFEED_CLIENT_CPP_LOGGING_RUN_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "client/cpp/base/json.h"
#include "client/cpp/logging/scalar.h"  // IWYU pragma: export

namespace outfeed {

struct RunOptions {
  // HOST:PORT. By default OUTFEED_SERVER, or else 127.0.0.1:7411 if this user or root holds it.
  std::string server;
  // By default OUTFEED_TOKEN.
  std::string token;
  Json::Members config;
  std::vector<std::string> tags;

  // These three are by default taken from the variables of torchrun, MPI or SLURM. Ranks that give
  // the same `attempt_id` are one launch of the job.
  std::optional<uint32_t> rank;
  std::optional<uint32_t> world_size;
  std::string attempt_id;
  // Hides what earlier attempts logged from this step onward.
  std::optional<int64_t> resume_step;
  // For an evaluation or an import: it supersedes nothing and leaves the run's state alone.
  bool side_job = false;

  // By default OUTFEED_SPOOL_DIR, or else outfeed/spool in the user's state folder.
  std::string spool_dir;
  // How much may wait for the server. By default OUTFEED_MAX_MEMORY_BYTES or 512 MiB, and
  // OUTFEED_MAX_SPOOL_BYTES or 4 GiB. The second is for all spools in `spool_dir` together.
  std::optional<size_t> max_memory_bytes;
  std::optional<size_t> max_spool_bytes;
  // A larger tensor is summarised within LogTensor, which costs about as much as copying it and
  // leaves a few kilobytes to send, unless it has just turned non-finite. At most 128 MiB.
  size_t max_raw_tensor_bytes = 1 << 20;

  // How often to log the series under "system/". absl::InfiniteDuration() turns them off.
  absl::Duration system_interval = absl::Seconds(15);
  // How long closing waits for the server, unless Close is given another limit.
  absl::Duration close_timeout = absl::Seconds(10);
  // Takes each warning in place of standard error. Any thread may call it, and it must not block or
  // call the Run. It is not called once the Run is destroyed.
  std::function<void(std::string_view)> on_warning;
};

// A step that is left out is one past this process's last, beginning at `resume_step` or 0; for
// LogCtc and LogPredictions it is that last step itself. A time that is left out is now.
struct LogOptions {
  std::optional<int64_t> step;
  std::optional<int64_t> epoch;
  // The number of samples that the values are means over. By default 1.
  std::optional<int64_t> count;
  std::optional<absl::Time> time;
};

// The numbers are those of outfeed.v1.TensorRole.
enum class TensorRole { kInput = 1, kActivation = 2, kGradient = 3, kWeight = 4, kOther = 5 };

struct TensorOptions {
  std::optional<int64_t> step;
  std::optional<int64_t> epoch;
  // Either of these marks padding, which counts nowhere: how many leading rows are real, or a flag
  // for each row that is true for a real one.
  std::optional<int64_t> valid_rows;
  std::vector<bool> mask;
  TensorRole role = TensorRole::kOther;
  // Which pass of the step this is, under gradient accumulation.
  uint32_t microbatch = 0;
  // The loss scaler's factor, or 0 for none, and whether it skipped this step's update.
  double loss_scale = 0;
  bool step_skipped = false;
  std::optional<absl::Time> time;
};

struct PredictionOptions {
  std::optional<int64_t> step;
  std::optional<int64_t> epoch;
  // As in TensorOptions.
  std::optional<int64_t> valid_rows;
  std::vector<bool> mask;
  std::optional<absl::Time> time;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_RUN_OPTIONS_H_
