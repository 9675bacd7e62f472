// Drives the rules without a store, and tells what one of them reports.

#ifndef OUTFEED_SERVER_WATCHDOG_TESTING_RULE_TESTER_H_
#define OUTFEED_SERVER_WATCHDOG_TESTING_RULE_TESTER_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "server/watchdog/rules/checker.h"
#include "server/watchdog/rules/ranks.h"
#include "server/watchdog/testing/batches.h"

namespace outfeed::watchdog {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// `entries` is what a RuleSet's "rules" hold, in JSON.
inline std::unique_ptr<const Rules> RulesFrom(std::string_view entries) {
  return std::make_unique<const Rules>(
      v1::RuleSet(), ParseRules(absl::StrCat(R"({"rules": [)", entries, "]}")).value());
}

template <typename Message>
Message FromText(std::string_view text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// One writer, on rank 0 of several.
class RuleTester {
 public:
  // `settings` are JSON members for the rule, which is "*" to hear from all.
  explicit RuleTester(std::string_view rule, std::string_view settings = "")
      : history(0, followed), rule_(rule) {
    history.has_peers = true;
    Set(settings);
  }

  RuleTester& Set(std::string_view settings) {
    rules = RulesFrom(
        absl::StrCat(R"({"rule": ")", rule_, "\"", settings.empty() ? "" : ",", settings, "}"));
    return *this;
  }

  // A point at each step.
  RuleTester& Log(std::string_view name, const Values& values, int64_t first_step = 0) {
    for (const double value : values) AddPoint(name, first_step++, value, batch);
    return *this;
  }

  // Side by side, a point of each at each step.
  RuleTester& LogTogether(const std::vector<std::pair<std::string_view, Values>>& series,
                          int64_t stride = 1) {
    for (size_t i = 0; i < series[0].second.size(); ++i) {
      for (const auto& [name, values] : series) AddPoint(name, stride * i, values.at(i), batch);
    }
    return *this;
  }

  v1::TensorRecord& LogTensor(std::string_view name, int64_t step, const Values& values,
                              v1::TensorRole role = v1::TENSOR_ROLE_OTHER) {
    return AddTensor(name, step, values, role, batch);
  }

  // `fields` are a Report's, as text. Its index is its step, unless they give one.
  RuleTester& Report(int64_t step, std::string_view fields) {
    v1::Report& report = *batch.add_reports();
    report = FromText<v1::Report>(fields);
    report.set_step(step);
    if (!absl::StrContains(fields, "index:")) report.set_index(step);
    return *this;
  }

  // An Audit with these fields at every tenth step, from `first` to before `end`.
  RuleTester& Audits(std::string_view fields, int64_t first = 0, int64_t end = 60) {
    for (int64_t step = first; step < end; step += 10)
      Report(step, absl::StrCat("audit {", fields, "}"));
    return *this;
  }

  // The causes so far, as "KIND@STEP".
  std::vector<std::string> Causes() {
    std::vector<std::string> causes;
    for (const auto* list : {&Send().findings, &asides}) {
      for (const Finding& found : *list) {
        if (found.alert.has_cause())
          causes.push_back(absl::StrCat(found.alert.cause().kind(), "@", found.alert.step()));
      }
    }
    return causes;
  }

  // Ends the batch.
  RuleTester& Send() {
    checker.Check(*rules, std::exchange(batch, {}));
    Keep(std::exchange(episodes.findings(), {}));
    return *this;
  }

  RuleTester& Show(Ranks ranks) {
    ranks.patience = absl::Seconds((*rules)[silent_rank::kRule].settings.seconds());
    std::vector<Finding> found;
    for (const Rule* rule : rules->on_ranks) rule->type->on_ranks(*rule, ranks, found);
    Keep(found);
    return *this;
  }

  // All so far but reminders, as "NAME@STEP" or "NAME@STEP over".
  std::vector<std::string> Reports() {
    std::vector<std::string> lines;
    lines.reserve(Send().findings.size());
    for (const Finding& found : findings) {
      lines.push_back(absl::StrCat(rule_ == "*" ? found.alert.rule() + " " : "", found.alert.name(),
                                   "@", found.alert.step(), found.over ? " over" : ""));
    }
    return lines;
  }

  // The reason of the first stop, or "".
  std::string Stop() { return Send().stop_; }

  const v1::Alert& First() { return Send().findings.at(0).alert; }

  std::atomic<int64_t> followed = 0;
  History history;
  Episodes episodes{0};
  Checker checker{history, episodes};
  std::unique_ptr<const Rules> rules;
  v1::Batch batch;
  std::vector<Finding> findings;
  std::vector<Finding> asides;

 private:
  void Keep(const std::vector<Finding>& all) {
    for (const Finding& found : all) {
      if (found.stops && stop_.empty()) stop_ = found.alert.message();
      if (found.is_aside) asides.push_back(found);
      if (!found.reminder && !found.is_aside && (rule_ == "*" || found.alert.rule() == rule_))
        findings.push_back(found);
    }
  }

  const std::string rule_;
  std::string stop_;
};

inline constexpr absl::Time kNow = absl::FromUnixSeconds(1'800'000'000);

// A connected rank that has logged each step up to `step`, with its silences in seconds.
inline RankState RankAt(uint32_t number, int64_t step, int unheard = 0, int unlogged = 0,
                        v1::RunState state = v1::RUN_STATE_RUNNING) {
  RankState rank = {state};
  rank.progress.set_rank(number);
  rank.progress.set_connected(true);
  rank.progress.set_has_logged(true);
  rank.progress.set_step(step);
  rank.progress.set_strides(step);
  rank.progress.set_longest_stride(1);
  rank.progress.set_heard_us(absl::ToUnixMicros(kNow - absl::Seconds(unheard)));
  rank.progress.set_logged_us(
      absl::ToUnixMicros(kNow - absl::Seconds(std::max(unheard, unlogged))));
  rank.progress.set_moved_us(rank.progress.logged_us());
  return rank;
}

// With these fields of its RankProgress, as text.
inline RankState RankWith(uint32_t number, std::string_view fields) {
  RankState rank = RankAt(number, 100);
  rank.progress.MergeFrom(FromText<storage::RankProgress>(fields));
  return rank;
}

// What the rule raises for these ranks, or an empty alert.
inline v1::Alert AlertAmong(std::string_view rule, std::vector<RankState> ranks) {
  RuleTester tester(rule);
  tester.Show({std::move(ranks), kNow});
  return tester.findings.empty() ? v1::Alert() : tester.First();
}

// An episode that was raised ten seconds ago.
inline storage::Episode OpenEpisode(const RuleType& type, uint32_t rank) {
  storage::Episode episode;
  episode.set_rule(type.name);
  episode.set_rule_key((*RulesFrom(""))[type].key);
  episode.set_rank(rank);
  episode.set_raised_us(absl::ToUnixMicros(kNow - absl::Seconds(10)));
  return episode;
}

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_TESTING_RULE_TESTER_H_
