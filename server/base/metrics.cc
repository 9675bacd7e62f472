#include "server/base/metrics.h"

#include <map>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/text_serializer.h"
#include "server/base/exposition.h"
#include "server/base/process_metrics.h"

namespace outfeed::metrics {
namespace {

struct Process {
  prometheus::Registry registry;
  absl::Mutex mutex;
  std::map<const Probe*, std::function<void()>> probes ABSL_GUARDED_BY(mutex);
};

Process& ThisProcess() {
  static absl::NoDestructor<Process> process;
  return *process;
}

template <typename Builder, typename... Arguments>
auto* Register(Builder builder, std::string_view name, std::string_view help, Labels labels,
               const Arguments&... arguments) {
  auto& family =
      builder.Name(std::string(name)).Help(std::string(help)).Register(ThisProcess().registry);
  prometheus::Labels owned;
  for (const auto& [label, value] : labels) owned.emplace(label, value);
  return &family.Add(owned, arguments...);
}

}  // namespace

Counter::Counter(std::string_view name, std::string_view help, Labels labels)
    : series_(Register(prometheus::BuildCounter(), name, help, labels)) {}

void Counter::Add(double amount) const { series_->Increment(amount); }

Gauge::Gauge(std::string_view name, std::string_view help, Labels labels)
    : series_(Register(prometheus::BuildGauge(), name, help, labels)) {}

void Gauge::Set(double value) const { series_->Set(value); }
void Gauge::Add(double change) const { series_->Increment(change); }

Probe::Probe(std::string_view name, std::string_view help, std::function<double()> read,
             Labels labels) {
  const Gauge gauge(name, help, labels);
  absl::MutexLock lock(ThisProcess().mutex);
  ThisProcess().probes[this] = [gauge, read = std::move(read)] { gauge.Set(read()); };
}

Probe::~Probe() {
  absl::MutexLock lock(ThisProcess().mutex);
  ThisProcess().probes.erase(this);
}

Latency::Latency(std::string_view name, std::string_view help, Labels labels)
    : series_(Register(prometheus::BuildHistogram(), name, help, labels,
                       prometheus::Histogram::BucketBoundaries{0.0005, 0.002, 0.005, 0.01, 0.025,
                                                               0.1, 0.25, 0.5, 1, 2.5, 10, 30})) {}

void Latency::Observe(std::chrono::duration<double> duration) const {
  series_->Observe(duration.count());
}

std::string Exposition() {
  Process& process = ThisProcess();
  {
    absl::MutexLock lock(process.mutex);
    MeasureProcess();
    for (const auto& [probe, update] : process.probes) update();
  }
  return prometheus::TextSerializer().Serialize(process.registry.Collect());
}

}  // namespace outfeed::metrics
