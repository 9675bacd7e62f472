#include "client/cpp/system_monitor.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>
#include <fstream>

#include "absl/strings/str_cat.h"

namespace outfeed {
namespace {

using Samples = std::vector<std::pair<std::string, double>>;

// The few functions of NVML that are needed, each of which returns 0 on success. The library is
// loaded at run time, so that the client runs without it, and is never unloaded.
class Nvml {
 public:
  Nvml() {
    void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    int (*start)() = nullptr;
    int (*count)(unsigned*) = nullptr;
    const bool usable = library != nullptr && Find(library, "nvmlInit_v2", start) &&
                        Find(library, "nvmlDeviceGetCount_v2", count) &&
                        Find(library, "nvmlDeviceGetHandleByIndex_v2", device_) &&
                        Find(library, "nvmlDeviceGetUtilizationRates", utilization_) &&
                        Find(library, "nvmlDeviceGetMemoryInfo", memory_) && start() == 0 &&
                        count(&device_count_) == 0;
    if (!usable) device_count_ = 0;
  }

  void Sample(Samples& samples) const {
    for (unsigned index = 0; index < device_count_; ++index) {
      void* device = nullptr;
      if (device_(index, &device) != 0) continue;
      const std::string prefix = absl::StrCat("system/gpu/", index, "/");
      if (Utilization use; utilization_(device, &use) == 0) {
        samples.emplace_back(prefix + "utilization_percent", use.gpu);
      }
      if (Memory memory; memory_(device, &memory) == 0) {
        samples.emplace_back(prefix + "memory_bytes", memory.used);
      }
    }
  }

 private:
  struct Utilization {
    unsigned gpu;
    unsigned memory;
  };
  struct Memory {
    uint64_t total;
    uint64_t free;
    uint64_t used;
  };

  template <typename Function>
  static bool Find(void* library, const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  }

  unsigned device_count_ = 0;
  int (*device_)(unsigned, void**) = nullptr;
  int (*utilization_)(void*, Utilization*) = nullptr;
  int (*memory_)(void*, Memory*) = nullptr;
};

double CpuSeconds() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
}

}  // namespace

SystemMonitor::SystemMonitor()
    : time_(std::chrono::steady_clock::now()), cpu_seconds_(CpuSeconds()) {}

Samples SystemMonitor::Sample() {
  const SystemMonitor now;
  const double seconds = std::chrono::duration<double>(now.time_ - time_).count();
  Samples samples = {{"system/cpu_percent", 100 * (now.cpu_seconds_ - cpu_seconds_) / seconds}};
  *this = now;
  if (int64_t size = 0, resident = 0; std::ifstream("/proc/self/statm") >> size >> resident) {
    samples.emplace_back("system/memory_bytes", resident * sysconf(_SC_PAGESIZE));
  }
  static const Nvml nvml;
  nvml.Sample(samples);
  return samples;
}

}  // namespace outfeed
