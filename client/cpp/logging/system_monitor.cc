#include "client/cpp/logging/system_monitor.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <fstream>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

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
    int (*handle)(unsigned, void**) = nullptr;
    int (*uuid)(void*, char*, unsigned) = nullptr;
    unsigned device_count = 0;
    const bool usable = library != nullptr && Find(library, "nvmlInit_v2", start) &&
                        Find(library, "nvmlDeviceGetCount_v2", count) &&
                        Find(library, "nvmlDeviceGetHandleByIndex_v2", handle) &&
                        Find(library, "nvmlDeviceGetUUID", uuid) &&
                        Find(library, "nvmlDeviceGetUtilizationRates", utilization_) &&
                        Find(library, "nvmlDeviceGetMemoryInfo", memory_) && start() == 0 &&
                        count(&device_count) == 0;
    for (unsigned index = 0; usable && index < device_count; ++index) {
      Device& device = devices_.emplace_back();
      char text[96] = {};
      if (handle(index, &device.handle) == 0 && uuid(device.handle, text, sizeof text - 1) == 0) {
        device.uuid = text;
      }
    }
  }

  void Sample(const GpuSelection& choice, Samples& samples) const {
    std::vector<size_t> own = Visible(choice.visible);
    if (choice.local_rank && !own.empty()) own = {own[*choice.local_rank % own.size()]};
    for (const size_t index : own) {
      const auto& [device, uuid] = devices_[index];
      if (uuid.empty()) continue;
      const std::string prefix = absl::StrCat("system/gpu/", uuid, "/");
      if (Utilization use; utilization_(device, &use) == 0) {
        samples.emplace_back(prefix + "utilization_percent", use.gpu);
      }
      if (Memory memory; memory_(device, &memory) == 0) {
        samples.emplace_back(prefix + "memory_bytes", memory.used);
      }
    }
  }

 private:
  struct Device {
    void* handle = nullptr;
    // Empty if the device does not answer.
    std::string uuid;
  };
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

  // As CUDA reads the list: it ends before the first entry that is wrong.
  std::vector<size_t> Visible(const std::optional<std::string>& list) const {
    std::vector<size_t> visible;
    if (!list) {
      while (visible.size() < devices_.size()) visible.push_back(visible.size());
      return visible;
    }
    for (const std::string_view entry : absl::StrSplit(*list, ',')) {
      const size_t index = IndexOf(absl::StripAsciiWhitespace(entry));
      if (index >= devices_.size() || std::ranges::count(visible, index) > 0) break;
      visible.push_back(index);
    }
    return visible;
  }

  size_t IndexOf(std::string_view entry) const {
    if (size_t index = 0; absl::SimpleAtoi(entry, &index)) return index;
    const auto matches = [entry](const Device& device) { return device.uuid.starts_with(entry); };
    if (entry.empty() || std::ranges::count_if(devices_, matches) != 1) return devices_.size();
    return std::ranges::find_if(devices_, matches) - devices_.begin();
  }

  std::vector<Device> devices_;
  int (*utilization_)(void*, Utilization*) = nullptr;
  int (*memory_)(void*, Memory*) = nullptr;
};

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

SystemMonitor::SystemMonitor(GpuSelection gpus)
    : gpus_(std::move(gpus)), time_(std::chrono::steady_clock::now()), cpu_seconds_(CpuSeconds()) {}

Samples SystemMonitor::Sample() {
  const auto earlier = std::exchange(time_, std::chrono::steady_clock::now());
  const double cpu_earlier = std::exchange(cpu_seconds_, CpuSeconds());
  const double seconds = std::chrono::duration<double>(time_ - earlier).count();
  Samples samples = {{"system/cpu_percent", 100 * (cpu_seconds_ - cpu_earlier) / seconds}};
  if (int64_t size = 0, resident = 0; std::ifstream("/proc/self/statm") >> size >> resident) {
    samples.emplace_back("system/memory_bytes", resident * sysconf(_SC_PAGESIZE));
  }
  // Never destroyed, since this thread may outlive main.
  static const absl::NoDestructor<Nvml> nvml;
  nvml->Sample(gpus_, samples);
  return samples;
}

}  // namespace outfeed
