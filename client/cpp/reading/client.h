#ifndef OUTFEED_CLIENT_CPP_READING_CLIENT_H_
#define OUTFEED_CLIENT_CPP_READING_CLIENT_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/decoding/options.h"
#include "client/cpp/decoding/stream.h"
#include "client/cpp/reading/query_options.h"
#include "client/cpp/transport/connection.h"
#include "outfeed/v1/query.pb.h"
#include "outfeed/v1/run.pb.h"
#include "outfeed/v1/watchdog.pb.h"

namespace outfeed {

struct ClientOptions {
  // HOST:PORT. By default OUTFEED_SERVER, or else 127.0.0.1:7411 if this user or root holds it.
  std::string server;
  // By default OUTFEED_TOKEN.
  std::string token;
  // How long to wait for a server that neither accepts nor refuses the connection.
  absl::Duration connect_timeout = absl::Seconds(5);
  // For each request.
  absl::Duration timeout = absl::Minutes(5);
};

// Reads and manages the runs of one server. Results are the messages of proto/outfeed/v1, whose
// comments describe them. Any thread may call it, and copies share a connection.
//
//   const absl::StatusOr<Client> client = Client::Create();
//   if (!client.ok()) return client.status();
//   const absl::StatusOr<v1::Points> loss = client->History("speech/baseline", "loss");
//
// A call fails with NOT_FOUND for an unknown run and with UNAVAILABLE if no server answers.
class Client {
 public:
  // Fails only for a malformed address or token: the first call makes the connection.
  static absl::StatusOr<Client> Create(const ClientOptions& options = {});

  // In order of name.
  absl::StatusOr<std::vector<v1::Run>> Runs(const RunFilter& filter = {}) const;
  // The run with its attempts, their ranks, and its gaps.
  absl::StatusOr<v1::GetRunResponse> Details(std::string_view run) const;
  // Oldest first.
  // Both list the attempts of earlier runs of the name too; Attempt.run says whose each is.
  absl::StatusOr<std::vector<v1::Attempt>> Attempts(std::string_view run) const;
  // In the order in which the names were first logged.
  absl::StatusOr<std::vector<v1::Series>> Series(std::string_view run,
                                                 const SeriesFilter& filter = {}) const;

  // Every chosen point of one series, in step order.
  absl::StatusOr<v1::Points> History(std::string_view run, std::string_view name,
                                     const PointSelection& selection = {}) const;
  // The same a page at a time, in bounded memory, for as long as `take_page` returns true.
  absl::Status ReadHistory(std::string_view run, std::string_view name,
                           const PointSelection& selection,
                           absl::FunctionRef<bool(v1::GetHistoryResponse&)> take_page) const;

  // The log buffer: count-weighted means of the latest points.
  absl::StatusOr<v1::GetAverageResponse> Average(std::string_view run,
                                                 const AverageOptions& options = {}) const;
  // Later averages take in only what is logged from now on. No history is deleted.
  absl::Status ClearAverage(std::string_view run) const;

  // Exact summaries of a series in buckets of steps.
  absl::StatusOr<v1::Chart> Chart(std::string_view run, std::string_view name,
                                  const ChartOptions& options = {}) const;
  // Each name for each run that has it, in one request.
  absl::StatusOr<std::vector<v1::Chart>> Charts(const std::vector<std::string>& runs,
                                                const std::vector<std::string>& names,
                                                const ChartOptions& options = {},
                                                ChartRanks ranks = ChartRanks::kMerged) const;

  // For each tensor, its summaries merged over the steps and ranks chosen.
  absl::StatusOr<std::vector<v1::TensorStats>> TensorStats(
      std::string_view run, const TensorStatsOptions& options = {}) const;
  // The same in buckets of steps.
  absl::StatusOr<std::vector<v1::TensorChart>> TensorCharts(
      std::string_view run, const TensorChartOptions& options = {}) const;

  // The worst decodings of what Run::LogCtc logged under `name`.
  absl::StatusOr<v1::GetCtcExamplesResponse> CtcExamples(
      std::string_view run, std::string_view name, const CtcExampleOptions& options = {}) const;

  // Follows a run: pass each reply's cursor to the next call, and no point is missed or repeated.
  absl::StatusOr<v1::TailResponse> Tail(std::string_view run,
                                        const TailOptions& options = {}) const;

  // The watchdog's alerts, or those of one attempt, oldest first.
  absl::StatusOr<std::vector<v1::Alert>> Alerts(std::string_view run,
                                                std::string_view attempt_id = "") const;
  // The first harmful non-finite value, by default of the latest attempt. Without one, the reply
  // has no `origin`.
  absl::StatusOr<v1::GetWhyResponse> Why(std::string_view run,
                                         std::string_view attempt_id = "") const;
  // Without a run, those of a run that has none of its own.
  absl::StatusOr<v1::GetRulesResponse> Rules(std::string_view run = "") const;
  absl::Status SetRules(std::string_view run, const v1::RuleSet& rules,
                        RuleChange change = RuleChange::kReplace) const;
  // The tensors whose elements the server still has: offenders first, then the latest first.
  absl::StatusOr<std::vector<v1::RawTensor>> RawTensors(std::string_view run) const;
  // The bytes of a .npy file of one of those.
  absl::StatusOr<std::string> RawTensorAsNpy(std::string_view run, std::string_view id) const;

  // Asks the run's writers to stop. The request holds through restarts until it is cleared.
  absl::Status Stop(std::string_view run, std::string_view reason = "") const;
  absl::Status ClearStop(std::string_view run) const;
  absl::Status Rename(std::string_view run, std::string_view new_name) const;

  // The run can be brought back for some days, unless it is purged or the server needs the room.
  absl::Status Delete(std::string_view run, DeleteMode mode = DeleteMode::kUndoable) const;
  // Those that can be brought back, in the order in which they were deleted.
  absl::StatusOr<std::vector<v1::DeletedRun>> DeletedRuns(std::string_view project = "") const;
  // Returns the name that it has now.
  absl::StatusOr<std::string> Undelete(std::string_view run,
                                       const UndeleteOptions& options = {}) const;
  // Erases a deleted run for good. `id` is as in UndeleteOptions.
  absl::Status Purge(std::string_view run, std::string_view id = "") const;
  // Leaves the run as it was before an `outfeed import`: by default, its latest.
  absl::StatusOr<v1::DeletedRun> UndoImport(std::string_view run,
                                            std::string_view import_id = "") const;

  // The most probable transcriptions of CTC emissions of shape [frames, classes], best first.
  // Emissions too large for one message are streamed.
  absl::StatusOr<std::vector<v1::Hypothesis>> Decode(const TensorView& emissions,
                                                     const EmissionFormat& format,
                                                     const DecodeOptions& options = {}) const;
  // One result for each row, padding included. A row with bad values or a bad length fails alone.
  absl::StatusOr<std::vector<v1::DecodedRow>> DecodeBatch(const TensorView& batch,
                                                          const BatchLayout& layout,
                                                          const EmissionFormat& format,
                                                          const DecodeOptions& options = {}) const;
  absl::StatusOr<StreamingDecoder> DecodeStream(const EmissionFormat& format,
                                                const DecodeOptions& options = {}) const;
  // log P(transcript), summed over all alignments: minus its CTC loss.
  absl::StatusOr<double> Score(const TensorView& emissions, const Transcript& transcript,
                               const EmissionFormat& format) const;
  // The most probable alignment of a transcript.
  absl::StatusOr<v1::Hypothesis> Align(const TensorView& emissions, const Transcript& transcript,
                                       const EmissionFormat& format) const;
  // The models in the server's config, and the limits of its decoder.
  absl::StatusOr<v1::ListModelsResponse> Models() const;

  // Any unary method of the API, by a name such as "/outfeed.v1.RunService/GetRun".
  absl::Status Call(std::string_view method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& response) const;

 private:
  Client(Connection connection, absl::Duration timeout)
      : connection_(std::move(connection)), timeout_(timeout) {}

  Connection connection_;
  absl::Duration timeout_;
};

// For requests made by Client::Call.
void ToProto(const PointSelection& selection, v1::Selection& message);

// The finite value of rank floor(q * (n - 1)), within 2%. NaN if the histogram was left out.
double Quantile(const v1::TensorStats& stats, double q);

// Whether the run of `details` shows this attempt, and no other run of its name does.
inline bool IsShown(const v1::Attempt& attempt, const v1::GetRunResponse& details) {
  return attempt.run().empty() || attempt.run() == details.run().name();
}

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_READING_CLIENT_H_
