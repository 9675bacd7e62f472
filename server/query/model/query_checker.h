#ifndef OUTFEED_SERVER_QUERY_MODEL_QUERY_CHECKER_H_
#define OUTFEED_SERVER_QUERY_MODEL_QUERY_CHECKER_H_

#include <cstddef>
#include <string>

#include "server/query/model/history.h"
#include "server/query/queries.h"

namespace outfeed {

// Asks random queries about a history, and fails the running test where an answer is not the
// model's.
class QueryChecker {
 public:
  explicit QueryChecker(History& history)
      : history_(history),
        model_(history.model()),
        parts_{history.catalog(), history.blobs(), areas_} {}

  // In the store and in the model.
  void ClearAverages();

  // One query, or one of each kind.
  void CheckOne();
  void CheckAll();

 private:
  template <typename Request, typename Response>
  Response Ask(absl::Status (*query)(const QueryParts&, const Call&, const Request&, Response&),
               const Request& given);
  int Between(int low, int high) { return history_.Between(low, high); }

  void CheckHistory(const std::string& name);
  void CheckChart(const std::string& name);
  void CheckAverage();
  void CheckListing();
  void CheckTensors();
  void CheckTail();

  History& history_;
  PlainModel& model_;
  AucCache areas_;
  const QueryParts parts_;
  Call call_;
  v1::TailRequest tail_;
  size_t tailed_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_MODEL_QUERY_CHECKER_H_
