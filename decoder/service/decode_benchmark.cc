// Times DecodeService::Decode on one thread: all that a server does but the network.
//
//   decode_benchmark MODEL REQUEST...
//
// MODEL is a file with a serialised ModelConfig, or an empty one, and each REQUEST a file with a
// serialised DecodeRequest. It prints the best time for all the requests, in seconds, and then the
// best text of each on a line.

#include <algorithm>
#include <chrono>
#include <fstream>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "decoder/service/decode_service.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::duration<double> kBudget(0.5);

absl::Status Read(const char* path, google::protobuf::Message& message) {
  std::ifstream file(path, std::ios::binary);
  if (file && message.ParseFromIstream(&file)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(path, " is not a ", message.GetTypeName()));
}

absl::Status Run(std::span<char*> paths) {
  if (paths.size() < 2)
    return absl::InvalidArgumentError("usage: decode_benchmark MODEL REQUEST...");
  std::vector<v1::ModelConfig> models(1);
  OUTFEED_RETURN_IF_ERROR(Read(paths[0], models[0]));
  if (models[0].name().empty()) models.clear();
  OUTFEED_ASSIGN_OR_RETURN(const DecodeService service, DecodeService::Load(models, "."));
  std::vector<v1::DecodeRequest> requests;
  for (const char* path : paths.subspan(1)) {
    OUTFEED_RETURN_IF_ERROR(Read(path, requests.emplace_back()));
  }

  std::vector<v1::DecodeResponse> responses(requests.size());
  std::chrono::duration<double> best = Clock::duration::max();
  for (const auto end = Clock::now() + kBudget; Clock::now() < end;) {
    const auto start = Clock::now();
    for (size_t i = 0; i < requests.size(); ++i) {
      responses[i] = v1::DecodeResponse();
      OUTFEED_RETURN_IF_ERROR(service.Decode(requests[i], responses[i]));
    }
    best = std::min<std::chrono::duration<double>>(best, Clock::now() - start);
  }
  absl::PrintF("%.9f\n", best.count());
  for (const v1::DecodeResponse& response : responses) {
    absl::PrintF("%s\n", response.hypotheses().empty() ? "" : response.hypotheses(0).text());
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace outfeed::ctc

int main(int argc, char** argv) {
  const absl::Status status = outfeed::ctc::Run(std::span(argv, argc).subspan(1));
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
