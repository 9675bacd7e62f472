#include "server/watchdog/alerts/run_rules.h"

#include <algorithm>

#include "server/store/record.h"
#include "server/watchdog/rules/records.pb.h"
#include "server/watchdog/rules/rules.h"

namespace outfeed::watchdog {
namespace {

using storage::RunRules;

constexpr int kMaxOthers = 32;

// `change` is an absl::Status(RunRules&).
template <typename Change>
absl::Status UpdateRules(Store& store, std::string_view run_id, Change change) {
  return UpdateRecord<storage::RunRecord>(
      store, RunPartition(run_id), Key(kRunTag), [&](storage::RunRecord& run) -> absl::Status {
        if (run.deleted_us() != 0) return DeletedRunError(run.name());
        OUTFEED_ASSIGN_OR_RETURN(RunRules stored, ParseRecord<RunRules>(run.rules()));
        OUTFEED_RETURN_IF_ERROR(change(stored));
        run.set_rules(stored.SerializeAsString());
        return absl::OkStatus();
      });
}

void KeepAmongOthers(std::string_view attempt_id, const v1::RuleSet& rules, RunRules& stored) {
  auto& others = *stored.mutable_of_others();
  const auto known = std::find_if(others.begin(), others.end(), [&](const auto& other) {
    return other.attempt_id() == attempt_id;
  });
  if (known != others.end()) others.erase(known);
  if (others.size() >= kMaxOthers) others.DeleteSubrange(0, 1);
  storage::AttemptRules& added = *others.Add();
  added.set_attempt_id(attempt_id);
  *added.mutable_rules() = rules;
}

}  // namespace

absl::StatusOr<v1::RuleSet> OwnRules(const storage::RunRecord& run, std::string_view attempt_id) {
  OUTFEED_ASSIGN_OR_RETURN(const RunRules stored, ParseRecord<RunRules>(run.rules()));
  v1::RuleSet own;
  if (attempt_id.empty() && stored.has_of_side_jobs()) {
    MergeRules(stored.of_side_jobs(), own);
  } else if (attempt_id.empty() || attempt_id == stored.attempt_id()) {
    MergeRules(stored.of_attempt(), own);
  } else {
    for (const storage::AttemptRules& other : stored.of_others()) {
      if (other.attempt_id() == attempt_id) MergeRules(other.rules(), own);
    }
  }
  MergeRules(stored.by_hand(), own);
  return own;
}

absl::Status SetRulesByHand(Store& store, std::string_view run_id, const v1::RuleSet& rules,
                            bool merge) {
  OUTFEED_RETURN_IF_ERROR(CheckRules(rules));
  return UpdateRules(store, run_id, [&](RunRules& stored) {
    if (!merge) stored.Clear();
    MergeRules(rules, *stored.mutable_by_hand());
    return CheckRules(stored.by_hand());
  });
}

absl::Status SetRulesOfJob(Catalog& catalog, std::string_view run_id, std::string_view attempt_id,
                           std::string_view json) {
  OUTFEED_ASSIGN_OR_RETURN(const v1::RuleSet rules, ParseRules(json));
  return UpdateRules(catalog.store(), run_id, [&](RunRules& stored) -> absl::Status {
    if (attempt_id.empty()) {
      *stored.mutable_of_side_jobs() = rules;
      return absl::OkStatus();
    }
    if (attempt_id != stored.attempt_id()) {
      OUTFEED_ASSIGN_OR_RETURN(const RunView run, catalog.ViewById(run_id));
      // A reopening that sets rules is most likely a launch that has yet to train.
      if (run.LatestAttemptId() != attempt_id &&
          std::ranges::count(run.reopening_ids, attempt_id) == 0) {
        KeepAmongOthers(attempt_id, rules, stored);
        return absl::OkStatus();
      }
      if (!stored.attempt_id().empty()) {
        KeepAmongOthers(stored.attempt_id(), stored.of_attempt(), stored);
      }
    }
    stored.set_attempt_id(attempt_id);
    *stored.mutable_of_attempt() = rules;
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::RuleSet> ReadOwnRules(Store& store, std::string_view run_id,
                                         std::string_view attempt_id) {
  OUTFEED_ASSIGN_OR_RETURN(const storage::RunRecord run, ReadRunRecord(store, run_id));
  return OwnRules(run, attempt_id);
}

}  // namespace outfeed::watchdog
