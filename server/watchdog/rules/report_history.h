#ifndef OUTFEED_SERVER_WATCHDOG_RULES_REPORT_HISTORY_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_REPORT_HISTORY_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "outfeed/v1/batch.pb.h"
#include "server/watchdog/rules/records.pb.h"

namespace outfeed::watchdog {

// So many batches from the beginning of an attempt stand for the order of its data.
inline constexpr int kOpeningBatches = 8;

// A learning rate that rose.
struct RateRise {
  int64_t first_step = 0;
  int64_t last_step = 0;
  double from = 0;
  double to = 0;
};

// As a sentence.
std::string Told(const RateRise& rise);

// What the rules share of one writer's reports. It has a batch's before any rule is shown that.
class ReportHistory {
 public:
  void Add(const v1::Batch& batch);

  // Those that have `of_step`: of the latest batch, and a few dozen before. Oldest first.
  const std::deque<v1::Report>& steps() const { return steps_; }
  // Without repeats in a row.
  const storage::Batches& opening() const { return opening_; }
  // The job's child processes.
  uint32_t workers() const { return waiting_.workers(); }
  // Whether it has reported batches, and always the same.
  bool has_one_batch() const { return opening_.hashes_size() == 1; }

  // From its lowest in so many steps up to `step`, to the highest after that, if it is `factor`
  // times as high.
  std::optional<RateRise> FindRise(int64_t step, double steps, double factor) const;

  void Publish(bool is_agent, storage::RankProgress& progress) const;

 private:
  void AddStep(const v1::Report& report);
  void AddAudit(const v1::Report& report);

  std::deque<v1::Report> steps_;
  storage::Batches opening_;
  std::vector<storage::RankAudit> audits_;
  // Of the latest audits together.
  v1::Waiting waiting_;
  v1::Report standstill_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_REPORT_HISTORY_H_
