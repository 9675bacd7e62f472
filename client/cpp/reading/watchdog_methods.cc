// The watchdog's methods of Client.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/reading/client.h"
#include "status/macros.h"

namespace outfeed {
namespace {

std::string Method(std::string_view name) {
  return absl::StrCat("/outfeed.v1.WatchdogService/", name);
}

}  // namespace

absl::StatusOr<std::vector<v1::Alert>> Client::Alerts(std::string_view run,
                                                      std::string_view attempt_id) const {
  v1::ListAlertsRequest request;
  request.set_run(run);
  request.set_attempt_id(attempt_id);
  v1::ListAlertsResponse response;
  OUTFEED_RETURN_IF_ERROR(Call(Method("ListAlerts"), request, response));
  return std::vector(response.alerts().begin(), response.alerts().end());
}

absl::StatusOr<v1::GetWhyResponse> Client::Why(std::string_view run,
                                               std::string_view attempt_id) const {
  v1::GetWhyRequest request;
  request.set_run(run);
  request.set_attempt_id(attempt_id);
  v1::GetWhyResponse response;
  OUTFEED_RETURN_IF_ERROR(Call(Method("GetWhy"), request, response));
  return response;
}

absl::StatusOr<v1::GetRulesResponse> Client::Rules(std::string_view run) const {
  v1::GetRulesRequest request;
  request.set_run(run);
  v1::GetRulesResponse response;
  OUTFEED_RETURN_IF_ERROR(Call(Method("GetRules"), request, response));
  return response;
}

absl::Status Client::SetRules(std::string_view run, const v1::RuleSet& rules,
                              RuleChange change) const {
  v1::SetRulesRequest request;
  request.set_run(run);
  *request.mutable_rules() = rules;
  request.set_merge(change == RuleChange::kMerge);
  v1::SetRulesResponse response;
  return Call(Method("SetRules"), request, response);
}

absl::StatusOr<std::vector<v1::RawTensor>> Client::RawTensors(std::string_view run) const {
  v1::ListRawTensorsRequest request;
  request.set_run(run);
  v1::ListRawTensorsResponse response;
  OUTFEED_RETURN_IF_ERROR(Call(Method("ListRawTensors"), request, response));
  return std::vector(response.tensors().begin(), response.tensors().end());
}

absl::StatusOr<std::string> Client::RawTensorAsNpy(std::string_view run,
                                                   std::string_view id) const {
  v1::GetRawTensorRequest request;
  request.set_run(run);
  request.set_id(id);
  std::string npy;
  do {
    v1::GetRawTensorResponse page;
    OUTFEED_RETURN_IF_ERROR(Call(Method("GetRawTensor"), request, page));
    npy += page.npy();
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return npy;
}

}  // namespace outfeed
