#ifndef OUTFEED_SERVER_QUERY_SCALARS_H_
#define OUTFEED_SERVER_QUERY_SCALARS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/query/scope.h"
#include "server/series/evaluation/part_store.h"

namespace outfeed {

// The scalar series of a run: those that were logged, and those derived from evaluations.
struct Scalars {
  ExpansionLease lease;
  // In the order in which the names were first logged.
  std::vector<Series<ScalarKind>> series;
  // The chosen evaluation records behind them that wait to be decoded.
  uint64_t pending_evaluations = 0;
  // For each series that is an error rate, the name of its evaluation.
  std::map<std::string, std::string> ctc_evaluations;
};

enum class DerivedValues { kComputed, kLeftZero };

// A derived series comes with one point for each step, made of the parts that `scope` chooses.
absl::StatusOr<Scalars> ReadScalars(const Scope& scope, const NameFilter& filter,
                                    DerivedValues values = DerivedValues::kComputed);

// Those of `parts`, as ReadParts gave them, that `scope` chooses.
std::vector<const Part*> ChosenParts(const Scope& scope, const std::vector<Part>& parts);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_QUERY_SCALARS_H_
