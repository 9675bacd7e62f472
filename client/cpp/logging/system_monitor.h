#ifndef OUTFEED_CLIENT_CPP_LOGGING_SYSTEM_MONITOR_H_
#define OUTFEED_CLIENT_CPP_LOGGING_SYSTEM_MONITOR_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace outfeed {

// Which of the host's GPUs are this process's own. See docs/spool.md.
struct GpuSelection {
  // CUDA_VISIBLE_DEVICES, if it is set.
  std::optional<std::string> visible;
  // If other ranks may share the host.
  std::optional<uint32_t> local_rank;
};

// Measures this process's use of CPU and memory and, where NVIDIA's library is installed, that of
// its own GPUs. For one thread at a time.
class SystemMonitor {
 public:
  explicit SystemMonitor(GpuSelection gpus);

  // Names under "system/" with their values. CPU use is the mean since the previous call. The first
  // call may take seconds, while the GPU driver starts.
  std::vector<std::pair<std::string, double>> Sample();

 private:
  const GpuSelection gpus_;
  std::chrono::steady_clock::time_point time_;
  double cpu_seconds_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_SYSTEM_MONITOR_H_
