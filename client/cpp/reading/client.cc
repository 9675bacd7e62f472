#include "client/cpp/reading/client.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "absl/strings/str_cat.h"
#include "client/cpp/reading/calls.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "proto/tensor_conversion.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr absl::Duration kLongestTailWait = absl::Seconds(30);

// Each page numbers the attempts in its own way.
void AppendPage(v1::Points& page, v1::Points& all) {
  std::vector<uint32_t> indexes;
  for (const std::string& id : page.attempt_ids()) {
    const auto& ids = all.attempt_ids();
    indexes.push_back(std::find(ids.begin(), ids.end(), id) - ids.begin());
    if (std::cmp_equal(indexes.back(), ids.size())) all.add_attempt_ids(id);
  }
  for (uint32_t& index : *page.mutable_attempt_indexes()) {
    if (index < indexes.size()) index = indexes[index];
  }
  page.clear_attempt_ids();
  all.MergeFrom(page);
}

}  // namespace

void ToProto(const PointSelection& selection, v1::Selection& message) {
  if (selection.rank) message.set_rank(*selection.rank);
  message.set_attempt_id(selection.attempt_id);
  if (selection.first_step) message.set_first_step(*selection.first_step);
  if (selection.last_step) message.set_last_step(*selection.last_step);
  if (selection.epoch) message.set_epoch(*selection.epoch);
  if (selection.first_time) message.set_first_time_ms(absl::ToUnixMillis(*selection.first_time));
  if (selection.last_time) message.set_last_time_ms(absl::ToUnixMillis(*selection.last_time));
  message.mutable_log_ids()->Assign(selection.log_ids.begin(), selection.log_ids.end());
}

absl::StatusOr<Client> Client::Create(const ClientOptions& options) {
  OUTFEED_ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Resolve(options.server, options.token));
  return Client(Connection(std::move(endpoint), options.connect_timeout), options.timeout);
}

absl::Status Client::Call(std::string_view method, const google::protobuf::MessageLite& request,
                          google::protobuf::MessageLite& response) const {
  return connection_.Call(method, request, response, timeout_);
}

absl::StatusOr<std::vector<v1::Run>> Client::Runs(const RunFilter& filter) const {
  v1::ListRunsRequest request;
  request.set_project(filter.project);
  request.set_name_pattern(filter.name_pattern);
  request.mutable_states()->Add(filter.states.begin(), filter.states.end());
  request.mutable_tags()->Add(filter.tags.begin(), filter.tags.end());
  request.mutable_config()->insert(filter.config.begin(), filter.config.end());
  std::vector<v1::Run> runs;
  do {
    v1::ListRunsResponse page;
    OUTFEED_RETURN_IF_ERROR(Call("/outfeed.v1.RunService/ListRuns", request, page));
    std::ranges::move(*page.mutable_runs(), std::back_inserter(runs));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return runs;
}

absl::StatusOr<v1::GetRunResponse> Client::Details(std::string_view run) const {
  return Ask<v1::GetRunResponse>(*this, "RunService/GetRun", RequestFor<v1::GetRunRequest>(run));
}

absl::StatusOr<std::vector<v1::Attempt>> Client::Attempts(std::string_view run) const {
  return AskForList(*this, "RunService/GetRun", RequestFor<v1::GetRunRequest>(run),
                    &v1::GetRunResponse::mutable_attempts);
}

absl::StatusOr<std::vector<v1::Series>> Client::Series(std::string_view run,
                                                       const SeriesFilter& filter) const {
  auto request = RequestFor<v1::ListSeriesRequest>(run);
  request.set_kind(filter.kind);
  request.set_name_pattern(filter.name_pattern);
  return AskForList(*this, "QueryService/ListSeries", request,
                    &v1::ListSeriesResponse::mutable_series);
}

absl::StatusOr<v1::Points> Client::History(std::string_view run, std::string_view name,
                                           const PointSelection& selection) const {
  v1::Points points;
  OUTFEED_RETURN_IF_ERROR(ReadHistory(run, name, selection, [&](v1::GetHistoryResponse& page) {
    AppendPage(*page.mutable_points(), points);
    return true;
  }));
  return points;
}

absl::Status Client::ReadHistory(std::string_view run, std::string_view name,
                                 const PointSelection& selection,
                                 absl::FunctionRef<bool(v1::GetHistoryResponse&)> take_page) const {
  auto request = RequestFor<v1::GetHistoryRequest>(run);
  request.set_name(name);
  ToProto(selection, *request.mutable_selection());
  v1::GetHistoryResponse page;
  do {
    OUTFEED_RETURN_IF_ERROR(Call("/outfeed.v1.QueryService/GetHistory", request, page));
    request.set_page_token(page.next_page_token());
  } while (take_page(page) && !request.page_token().empty());
  return absl::OkStatus();
}

absl::StatusOr<v1::GetAverageResponse> Client::Average(std::string_view run,
                                                       const AverageOptions& options) const {
  auto request = RequestFor<v1::GetAverageRequest>(run);
  request.set_last(options.last);
  ToProto(options.selection, *request.mutable_selection());
  request.mutable_rules()->insert(options.rules.begin(), options.rules.end());
  request.set_include_system(options.include_system);
  request.set_include_cleared(options.include_cleared);
  return Ask<v1::GetAverageResponse>(*this, "QueryService/GetAverage", request);
}

absl::Status Client::ClearAverage(std::string_view run) const {
  return Ask<v1::ClearAverageResponse>(*this, "QueryService/ClearAverage",
                                       RequestFor<v1::ClearAverageRequest>(run))
      .status();
}

absl::StatusOr<v1::Chart> Client::Chart(std::string_view run, std::string_view name,
                                        const ChartOptions& options) const {
  OUTFEED_ASSIGN_OR_RETURN(std::vector<v1::Chart> charts,
                           Charts({std::string(run)}, {std::string(name)}, options));
  if (charts.empty()) {
    return absl::NotFoundError(absl::StrCat("run ", Quoted(run), " has no series ", Quoted(name)));
  }
  return std::move(charts.front());
}

absl::StatusOr<std::vector<v1::Chart>> Client::Charts(const std::vector<std::string>& runs,
                                                      const std::vector<std::string>& names,
                                                      const ChartOptions& options,
                                                      ChartRanks ranks) const {
  v1::GetChartsRequest request;
  request.mutable_runs()->Add(runs.begin(), runs.end());
  request.mutable_names()->Add(names.begin(), names.end());
  ToProto(options.selection, *request.mutable_selection());
  request.set_buckets(options.buckets);
  request.set_split_by_rank(ranks == ChartRanks::kSplit);
  return AskForList(*this, "QueryService/GetCharts", request,
                    &v1::GetChartsResponse::mutable_charts);
}

absl::StatusOr<std::vector<v1::TensorStats>> Client::TensorStats(
    std::string_view run, const TensorStatsOptions& options) const {
  auto request = RequestFor<v1::GetTensorStatsRequest>(run);
  ToProto(options.selection, *request.mutable_selection());
  request.set_name_pattern(options.name_pattern);
  request.set_include_histograms(options.include_histograms);
  return AskForList(*this, "QueryService/GetTensorStats", request,
                    &v1::GetTensorStatsResponse::mutable_tensors);
}

absl::StatusOr<std::vector<v1::TensorChart>> Client::TensorCharts(
    std::string_view run, const TensorChartOptions& options) const {
  auto request = RequestFor<v1::GetTensorChartsRequest>(run);
  request.mutable_names()->Add(options.names.begin(), options.names.end());
  request.set_name_pattern(options.name_pattern);
  request.set_buckets(options.buckets);
  ToProto(options.selection, *request.mutable_selection());
  request.set_include_histograms(options.include_histograms);
  return AskForList(*this, "QueryService/GetTensorCharts", request,
                    &v1::GetTensorChartsResponse::mutable_charts);
}

absl::StatusOr<v1::GetCtcExamplesResponse> Client::CtcExamples(
    std::string_view run, std::string_view name, const CtcExampleOptions& options) const {
  auto request = RequestFor<v1::GetCtcExamplesRequest>(run);
  request.set_name(name);
  request.set_limit(options.limit);
  ToProto(options.selection, *request.mutable_selection());
  return Ask<v1::GetCtcExamplesResponse>(*this, "QueryService/GetCtcExamples", request);
}

absl::StatusOr<v1::TailResponse> Client::Tail(std::string_view run,
                                              const TailOptions& options) const {
  const absl::Duration wait = std::clamp(options.wait, absl::ZeroDuration(), kLongestTailWait);
  auto request = RequestFor<v1::TailRequest>(run);
  request.mutable_name_patterns()->Add(options.name_patterns.begin(), options.name_patterns.end());
  request.set_cursor(options.cursor);
  request.set_last(options.from_start ? 0 : options.last);
  request.set_from_start(options.from_start);
  request.set_wait_ms(absl::ToInt64Milliseconds(wait));
  v1::TailResponse response;
  OUTFEED_RETURN_IF_ERROR(
      connection_.Call("/outfeed.v1.QueryService/Tail", request, response, timeout_ + wait));
  return response;
}

absl::Status Client::Stop(std::string_view run, std::string_view reason) const {
  auto request = RequestFor<v1::StopRunRequest>(run);
  request.set_reason(ToUtf8(reason));
  return Ask<v1::StopRunResponse>(*this, "RunService/StopRun", request).status();
}

absl::Status Client::ClearStop(std::string_view run) const {
  auto request = RequestFor<v1::StopRunRequest>(run);
  request.set_clear(true);
  return Ask<v1::StopRunResponse>(*this, "RunService/StopRun", request).status();
}

absl::Status Client::Rename(std::string_view run, std::string_view new_name) const {
  auto request = RequestFor<v1::RenameRunRequest>(run);
  request.set_new_name(new_name);
  return Ask<v1::RenameRunResponse>(*this, "RunService/RenameRun", request).status();
}

double Quantile(const v1::TensorStats& stats, double q) {
  const absl::StatusOr<TensorSummary> summary = FromProto(stats.summary());
  return summary.ok() ? summary->Quantile(q) : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace outfeed
