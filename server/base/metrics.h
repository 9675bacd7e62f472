// What the server counts and times about itself, for /metrics. Any thread may use these.
//
//   const metrics::Counter kPoints("outfeed_ingest_points_total", "Points made durable.");
//   kPoints.Add(points);
//
// Each is a cheap handle to a series that lasts as long as the process. Making one takes a lock,
// and making it again with the same name and labels gives the same series. Names and labels must
// come from the program and never from users, so that there are few and they reveal nothing.

#ifndef OUTFEED_SERVER_BASE_METRICS_H_
#define OUTFEED_SERVER_BASE_METRICS_H_

#include <chrono>
#include <functional>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace prometheus {
class Counter;
class Gauge;
class Histogram;
}  // namespace prometheus

namespace outfeed::metrics {

using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// A total that only grows. Its name ends in _total.
class Counter {
 public:
  Counter(std::string_view name, std::string_view help, Labels labels = {});
  void Add(double amount = 1) const;

 private:
  prometheus::Counter* series_;
};

// A present amount.
class Gauge {
 public:
  Gauge(std::string_view name, std::string_view help, Labels labels = {});
  void Set(double value) const;
  void Add(double change) const;

 private:
  prometheus::Gauge* series_;
};

// A gauge that is read at each scrape, for as long as this object lives. `read` must be quick.
class Probe {
 public:
  Probe(std::string_view name, std::string_view help, std::function<double()> read,
        Labels labels = {});
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  // Waits for a `read` that is under way.
  ~Probe();
};

// A histogram of durations, from half a millisecond to half a minute. Its name ends in _seconds.
class Latency {
 public:
  Latency(std::string_view name, std::string_view help, Labels labels = {});
  void Observe(std::chrono::duration<double> duration) const;

 private:
  prometheus::Histogram* series_;
};

// Observes its own lifetime.
class Timer {
 public:
  explicit Timer(Latency latency) : latency_(latency) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { latency_.Observe(std::chrono::steady_clock::now() - start_); }

 private:
  const Latency latency_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace outfeed::metrics

#endif  // OUTFEED_SERVER_BASE_METRICS_H_
