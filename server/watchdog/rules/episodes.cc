#include "server/watchdog/rules/episodes.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace outfeed::watchdog {
namespace {

constexpr uint32_t kFineTensors = 3;
// One batch may hold a long history. Past this many findings, only a first stop is added.
constexpr size_t kMaxFindings = 256;

// A rank's own gradient is sent only at a failure, so its recovery shows in the reduced one.
std::string NameToFollow(std::string_view name) {
  const bool local = absl::ConsumeSuffix(&name, "/local_grad");
  return absl::StrCat(name, local ? "/grad" : "");
}

}  // namespace

Episodes::Open* Episodes::Find(const Rule& rule, const std::string& name) {
  std::vector<Open>& open = open_[rule.key];
  open_bits_ |= BitOf(rule.key);
  const auto episode =
      rule.type->per_series ? std::ranges::find(open, name, &Open::name) : open.begin();
  if (episode != open.end()) return &*episode;
  return open.size() < kMaxOpenEpisodes ? &open.emplace_back() : nullptr;
}

Finding* Episodes::Fail(const Rule& rule, const Event& event, const Evidence& evidence,
                        bool stops) {
  const std::string name = event.tensor ? NameToFollow(event.name) : std::string(event.name);
  Open* episode = Find(rule, name);
  if (episode == nullptr) {
    // Series that only alert must not keep another from stopping the run.
    std::vector<Open>& open = open_[rule.key];
    if (!stops || std::ranges::any_of(open, &Open::has_stopped)) return nullptr;
    episode = &open.emplace_back();
  }
  episode->name = name;
  episode->fine = 0;
  if (std::exchange(episode->step, event.step) != event.step || !event.tensor) {
    ++episode->faults;
  }
  if (episode->faults < episode->next_report && (!stops || episode->has_stopped)) return nullptr;
  const bool reminder = episode->next_report > 0;
  if (findings_.size() >= kMaxFindings &&
      (!stops || std::ranges::any_of(findings_, &Finding::stops))) {
    return nullptr;
  }
  episode->next_report =
      episode->faults +
      std::max<uint64_t>(episode->faults / 2, event.tensor ? kFineTensors : kFinePoints);
  Finding& finding = Add(rule, event);
  finding.reminder = reminder;
  finding.stops = stops;
  episode->has_stopped |= stops;
  finding.Show(evidence);
  return &finding;
}

Finding* Episodes::AddAside(const Rule& rule, const Event& event) {
  if (findings_.size() >= kMaxFindings) return nullptr;
  Finding& finding = Add(rule, event);
  finding.is_aside = true;
  finding.stops = false;
  return &finding;
}

bool Episodes::CountFine(const Rule& rule, const Event& event) {
  const auto of_rule = open_.find(rule.key);
  if (of_rule == open_.end()) return false;
  std::vector<Open>& open = of_rule->second;
  const auto episode = std::ranges::find(open, event.name, &Open::name);
  if (episode == open.end()) return false;
  if (std::exchange(episode->step, event.step) == event.step && event.tensor) return true;
  if (++episode->fine < (event.tensor ? kFineTensors : kFinePoints)) return true;
  if (findings_.size() < 2 * kMaxFindings) {
    Finding& finding = Add(rule, event);
    finding.over = true;
    finding.stops = false;
  }
  open.erase(episode);
  if (!open.empty()) return false;
  open_.erase(of_rule);
  open_bits_ = 0;
  for (const auto& [key, others] : open_) open_bits_ |= BitOf(key);
  return false;
}

void Episodes::Adopt(const Rule& rule, std::string_view name, int64_t step) {
  const std::string followed = NameToFollow(name);
  Open* episode = Find(rule, followed);
  if (episode != nullptr && episode->name.empty()) *episode = {.name = followed, .step = step};
}

void Episodes::ReportAgain() {
  for (auto& [key, open] : open_) {
    for (Open& episode : open) episode.next_report = 0;
  }
}

Finding& Episodes::Add(const Rule& rule, const Event& event) {
  Finding& finding = findings_.emplace_back(rule, event.name, event.step, rank_);
  finding.batch = batch_;
  finding.logged_ms = event.time_ms;
  finding.alert.set_tensor(event.tensor);
  return finding;
}

}  // namespace outfeed::watchdog
