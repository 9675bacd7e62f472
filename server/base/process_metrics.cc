#include "server/base/process_metrics.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "server/base/metrics.h"

namespace outfeed::metrics {
namespace {

const std::time_t kStartTime = std::time(nullptr);

double ResidentBytes() {
  double pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

double OpenFiles() {
  double count = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator file("/proc/self/fd", error), end; file != end;
       file.increment(error)) {
    ++count;
  }
  return count;
}

}  // namespace

void MeasureProcess() {
  static double counted_seconds = 0;
  const double seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  Counter("process_cpu_seconds_total", "User and system time.")
      .Add(seconds - std::exchange(counted_seconds, seconds));
  Gauge("process_start_time_seconds", "When the process started.").Set(kStartTime);
  Gauge("process_resident_memory_bytes", "Resident memory.").Set(ResidentBytes());
  Gauge("process_open_fds", "Open files and connections.").Set(OpenFiles());
  if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    Gauge("process_max_fds", "The most files and connections that may be open.")
        .Set(files.rlim_cur);
  }
}

}  // namespace outfeed::metrics
