#ifndef OUTFEED_SERVER_WATCHDOG_RULES_TENSOR_JUDGE_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_TENSOR_JUDGE_H_

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "outfeed/v1/batch.pb.h"
#include "server/watchdog/rules/episodes.h"
#include "server/watchdog/rules/events.h"
#include "server/watchdog/rules/rules.h"
#include "server/watchdog/rules/series_names.h"

namespace outfeed::watchdog {

Harm HarmOf(const TensorMeaning& meaning, const v1::TensorRecord& record);

// Applies the rules on tensors to one writer's batches. A tensor that it has no room to remember
// meets only the rules that need no memory.
class TensorJudge {
 public:
  // How the writer's training losses stand.
  struct Training {
    bool is_learning = false;
    bool has_converged = false;
  };

  // `remembered` counts the tensors that all judges of the server remember. Rank 0 may take more
  // of that room than other ranks, so that one large job leaves some for every run.
  TensorJudge(Episodes& episodes, std::atomic<int64_t>& remembered, bool is_rank_zero);
  ~TensorJudge();

  // The batch has been cleaned.
  void Judge(const Rules& rules, const v1::Batch& batch, Training training);

 private:
  struct Memory;
  struct Seen;

  // Null if there is no room.
  Memory* Remember(std::string_view name);
  void JudgeRecord(const Rules& rules, const Seen& seen, Training training);
  void JudgeFiniteness(const Rule& rule, const Seen& seen);
  void JudgeRange(const Rule& rule, const Seen& seen);
  void JudgeActivation(const Rule& rule, const Seen& seen);
  void JudgeGradient(const Rules& rules, const Seen& seen, Training training);
  void JudgeWeight(const Rule& rule, const Seen& seen, Training training);

  Episodes& episodes_;
  std::atomic<int64_t>& remembered_;
  const int64_t most_remembered_;
  // By a hash of the name.
  absl::flat_hash_map<uint64_t, std::unique_ptr<Memory>> memories_;
  Thresholds thresholds_;
  // The last step at which any weight was seen to have changed.
  int64_t weights_changed_ = std::numeric_limits<int64_t>::min();
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_TENSOR_JUDGE_H_
