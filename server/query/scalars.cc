#include "server/query/scalars.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace outfeed {
namespace {

enum class Metric { kAuc, kCer, kWer, kNorm };

// In the order in which they are listed.
constexpr std::pair<Metric, std::string_view> kSuffixes[] = {
    {Metric::kAuc, ""}, {Metric::kCer, "/cer"}, {Metric::kWer, "/wer"}, {Metric::kNorm, ""}};

bool Feeds(const Part& part, Metric metric) {
  if (metric == Metric::kNorm) return part.header.has_norm();
  return metric == Metric::kAuc ? part.header.predictions() : part.is_ctc();
}

// The evaluations that may lie behind the names that `filter` accepts.
std::optional<std::vector<std::string>> EvaluationNames(const NameFilter& filter) {
  if (filter.highest != filter.lowest) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [metric, suffix] : kSuffixes) {
    names.emplace_back(absl::StripSuffix(filter.lowest, suffix));
  }
  return names;
}

// `parts` are of one step, and none is pending.
absl::StatusOr<Point> Combine(const Scope& scope, Metric metric, DerivedValues values,
                              std::span<const Part* const> parts) {
  // The parts have been chosen already, so the point's batch must pass any choice.
  Point point = {{parts[0]->header.step(), Interval::kMin, kNoEpoch, Interval::kMax}, 0, 0};
  uint64_t edits = 0;
  for (const Part* part : parts) {
    point.time_ms = std::max(point.time_ms, part->header.time_ms());
    point.epoch = std::max(point.epoch, part->header.epoch());
    if (metric == Metric::kAuc) {
      point.count += part->header.samples();
    } else {
      const storage::ErrorCounts& counts = *part->counts;
      edits += metric == Metric::kCer ? counts.character_edits() : counts.word_edits();
      point.count +=
          metric == Metric::kCer ? counts.reference_characters() : counts.reference_words();
    }
  }
  if (metric != Metric::kAuc) {
    point.value = static_cast<double>(edits) / std::max<uint64_t>(point.count, 1);
  } else if (values == DerivedValues::kComputed) {
    OUTFEED_ASSIGN_OR_RETURN(point.value,
                             scope.parts().areas.AreaOf(scope.store(), scope.run(), parts));
  }
  return point;
}

// The norm of some shares is not the norm, so there is no point until all have come.
std::optional<Point> CombineShares(std::span<const Part* const> parts) {
  std::map<uint32_t, const v1::NormShare*> shares;
  for (const Part* part : parts)
    shares.try_emplace(part->header.norm().share(), &part->header.norm());
  double squares = 0;
  double divisor = 0;
  for (const auto& [index, share] : shares) {
    if (share->share_count() != shares.size()) return std::nullopt;
    squares += share->sum_of_squares();
    divisor += share->divisor_sum_of_squares();
  }
  const storage::PartHeader& first = parts[0]->header;
  if (!first.norm().has_divisor_sum_of_squares()) divisor = 1;
  if (divisor == 0 && squares >= 0) divisor = squares > 0 ? squares : 1;
  return Point{{first.step(), first.time_ms(), first.epoch(), Interval::kMax},
               std::sqrt(squares / divisor),
               1};
}

// One stream for each attempt, in the name of its first writer that took part.
absl::Status AddStreams(const Scope& scope, Metric metric, DerivedValues values,
                        std::span<const Part* const> parts, Series<ScalarKind>& series) {
  std::map<size_t, RecordStream<ScalarKind>> streams;
  // By step, and for a norm by attempt and round too.
  std::map<std::tuple<int64_t, size_t, uint32_t>, std::vector<const Part*>> steps;
  for (const Part* part : parts) {
    const FirstRecord first = {part->stamp().batch, UINT32_MAX - 3 + static_cast<uint32_t>(metric),
                               part->header.time_ms(), part->header.step()};
    streams.try_emplace(part->writer->attempt, RecordStream<ScalarKind>{part->writer, first});
    if (part->pending()) continue;
    const size_t attempt = metric == Metric::kNorm ? part->writer->attempt : 0;
    steps[{part->header.step(), attempt, part->header.norm().round()}].push_back(part);
  }
  for (const auto& [step, of_step] : steps) {
    std::optional<Point> point;
    if (metric == Metric::kNorm) {
      point = CombineShares(of_step);
    } else {
      OUTFEED_ASSIGN_OR_RETURN(point, Combine(scope, metric, values, of_step));
    }
    if (!point.has_value()) continue;
    RecordStream<ScalarKind>& stream = streams[of_step.back()->writer->attempt];
    stream.extent.Add(*point);
    stream.fresh.push_back(*point);
  }
  for (auto& [attempt, stream] : streams) series.streams.push_back(std::move(stream));
  std::ranges::stable_sort(series.streams, {}, &RecordStream<ScalarKind>::writer);
  return absl::OkStatus();
}

}  // namespace

std::vector<const Part*> ChosenParts(const Scope& scope, const std::vector<Part>& parts) {
  // Parts are superseded just as points are, so each writer's stand in for a stream.
  std::map<std::string_view, std::map<const WriterInfo*, std::vector<const Part*>>> groups;
  for (const Part& part : parts) groups[part.name][part.writer].push_back(&part);
  std::vector<Series<ScalarKind>> stand_ins;
  for (const auto& [name, by_writer] : groups) {
    Series<ScalarKind>& series = stand_ins.emplace_back(std::string(name));
    for (const auto& [writer, own] : by_writer) {
      series.streams.push_back({writer, {.step = own[0]->header.step()}});
    }
  }
  MarkSuperseded(scope.run(), stand_ins);

  std::vector<const Part*> chosen;
  for (const Series<ScalarKind>& series : stand_ins) {
    for (const RecordStream<ScalarKind>& stream : series.streams) {
      const Box window = scope.WindowOf(stream);
      for (const Part* part : groups[series.name][stream.writer]) {
        if (window.Contains(part->stamp())) chosen.push_back(part);
      }
    }
  }
  return chosen;
}

absl::StatusOr<Scalars> ReadScalars(const Scope& scope, const NameFilter& filter,
                                    DerivedValues values) {
  OUTFEED_ASSIGN_OR_RETURN(auto snapshot,
                           ReadSnapshot<ScalarKind>(scope.parts().blobs, scope.run(), filter));
  Scalars scalars{std::move(snapshot.lease), std::move(snapshot.series)};
  OUTFEED_ASSIGN_OR_RETURN(
      const std::vector<Part> parts,
      ReadParts(scope.store(), scope.run(), snapshot.reached, EvaluationNames(filter)));
  if (parts.empty()) return scalars;

  // A series exists, if without points, even where none of its parts is chosen.
  std::map<std::pair<std::string, Metric>, std::vector<const Part*>> derived;
  const auto for_each_series = [&](const Part& part, auto visit) {
    for (const auto& [metric, suffix] : kSuffixes) {
      if (!Feeds(part, metric)) continue;
      std::string name = absl::StrCat(part.name, suffix);
      if (!filter(name)) continue;
      if (part.is_ctc()) scalars.ctc_evaluations.try_emplace(name, part.name);
      visit(derived[{std::move(name), metric}]);
    }
  };
  for (const Part& part : parts) for_each_series(part, [](auto&) {});
  for (const Part* part : ChosenParts(scope, parts)) {
    bool wanted = false;
    for_each_series(*part, [&](std::vector<const Part*>& its_parts) {
      its_parts.push_back(part);
      wanted = true;
    });
    if (wanted && part->pending()) ++scalars.pending_evaluations;
  }

  absl::flat_hash_map<std::string, size_t> places;
  for (size_t i = 0; i < scalars.series.size(); ++i) places[scalars.series[i].name] = i;
  for (const auto& [key, its_parts] : derived) {
    const auto [place, is_new] = places.try_emplace(key.first, scalars.series.size());
    if (is_new) scalars.series.push_back({key.first});
    OUTFEED_RETURN_IF_ERROR(
        AddStreams(scope, key.second, values, its_parts, scalars.series[place->second]));
  }
  SortByFirstLogged(scalars.series);
  return scalars;
}

}  // namespace outfeed
