#ifndef OUTFEED_CLIENT_CPP_SYSTEM_MONITOR_H_
#define OUTFEED_CLIENT_CPP_SYSTEM_MONITOR_H_

#include <chrono>
#include <string>
#include <utility>
#include <vector>

namespace outfeed {

// Measures this process's use of CPU and memory and, where NVIDIA's library is installed, the
// GPUs'. For one thread at a time.
class SystemMonitor {
 public:
  SystemMonitor();

  // Names under "system/" with their values. CPU use is the mean since the previous call. The first
  // call may take seconds, while the GPU driver starts.
  std::vector<std::pair<std::string, double>> Sample();

 private:
  std::chrono::steady_clock::time_point time_;
  double cpu_seconds_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_SYSTEM_MONITOR_H_
