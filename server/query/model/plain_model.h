#ifndef OUTFEED_SERVER_QUERY_MODEL_PLAIN_MODEL_H_
#define OUTFEED_SERVER_QUERY_MODEL_PLAIN_MODEL_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "outfeed/v1/query.pb.h"

namespace outfeed {

// The data model in the plainest terms, for tests: a list of all that was logged, and no code in
// common with the server.
struct PlainModel {
  static constexpr int kSideJob = 1000;

  struct Attempt {
    std::string id;
    std::optional<int64_t> resume_step;
  };
  struct Writer {
    // An index into `attempts`, or kSideJob.
    int attempt = 0;
    uint32_t rank = 0;
    bool child = false;
  };
  struct Entry {
    // An index into `writers`.
    size_t writer = 0;
    std::string name;
    int64_t step = 0;
    int64_t epoch = -1;
    int64_t time_ms = 0;
    uint64_t count = 1;
    // One for a point; a tensor's elements.
    std::vector<double> values;
    bool tensor = false;
    bool cleared = false;
  };

  std::vector<Attempt> attempts;
  // In the order in which they started.
  std::vector<Writer> writers;
  // In the order in which they were logged, which is also that of their times.
  std::vector<Entry> entries;

  std::vector<std::string> Names(bool tensors) const {
    std::vector<std::string> names;
    for (const Entry& entry : entries) {
      if (entry.tensor == tensors && std::ranges::count(names, entry.name) == 0) {
        names.push_back(entry.name);
      }
    }
    return names;
  }

  // The step from which `attempt` hides earlier attempts' entries of `name`.
  std::optional<int64_t> HidesFrom(int attempt, const std::string& name) const {
    if (name.starts_with("system/")) return std::nullopt;
    if (attempts[attempt].resume_step.has_value()) return attempts[attempt].resume_step;
    std::optional<int64_t> from;
    std::set<size_t> begun;
    for (const Entry& entry : entries) {
      const Writer& writer = writers[entry.writer];
      if (writer.attempt == attempt && !writer.child && entry.name == name &&
          begun.insert(entry.writer).second) {
        // History has each attempt's curves begin at its own number.
        const int64_t first = entry.step > 0 ? entry.step : attempt;
        from = std::min(first, from.value_or(first));
      }
    }
    return from;
  }

  // In logging order.
  std::vector<const Entry*> Select(const std::string& name, const v1::Selection& s = {}) const {
    std::vector<std::optional<int64_t>> hides_from(attempts.size());
    for (size_t i = 0; i < attempts.size(); ++i) hides_from[i] = HidesFrom(i, name);
    std::vector<const Entry*> chosen;
    for (const Entry& e : entries) {
      const Writer& writer = writers[e.writer];
      bool take = e.name == name && (!s.has_rank() || writer.rank == s.rank()) &&
                  (!s.has_first_step() || e.step >= s.first_step()) &&
                  (!s.has_last_step() || e.step <= s.last_step()) &&
                  (!s.has_first_time_ms() || e.time_ms >= s.first_time_ms()) &&
                  (!s.has_last_time_ms() || e.time_ms <= s.last_time_ms()) &&
                  (!s.has_epoch() || e.epoch == s.epoch());
      if (!s.attempt_id().empty()) {
        take &= writer.attempt != kSideJob && attempts[writer.attempt].id == s.attempt_id();
      } else {
        for (size_t later = writer.attempt + 1; later < attempts.size(); ++later) {
          take &= !hides_from[later].has_value() || e.step < *hides_from[later];
        }
      }
      if (take) chosen.push_back(&e);
    }
    return chosen;
  }

  // One rank's entries, latest first: by attempt, with side jobs' fitted in by time.
  std::vector<const Entry*> LatestFirst(const std::vector<const Entry*>& chosen,
                                        uint32_t rank) const {
    std::vector<const Entry*> own;
    std::vector<const Entry*> side;
    for (const Entry* entry : chosen) {
      const Writer& writer = writers[entry->writer];
      if (writer.rank == rank) (writer.attempt == kSideJob ? side : own).push_back(entry);
    }
    std::ranges::stable_sort(own, {}, [&](const Entry* e) { return writers[e->writer].attempt; });
    std::vector<const Entry*> latest;
    while (!own.empty() || !side.empty()) {
      const bool from_side =
          own.empty() || (!side.empty() && side.back()->time_ms > own.back()->time_ms);
      auto& source = from_side ? side : own;
      latest.push_back(source.back());
      source.pop_back();
    }
    return latest;
  }
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_MODEL_PLAIN_MODEL_H_
