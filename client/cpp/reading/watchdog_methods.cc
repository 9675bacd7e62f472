// The watchdog's methods of Client.

#include <string>
#include <vector>

#include "client/cpp/reading/calls.h"
#include "client/cpp/reading/client.h"
#include "status/macros.h"

namespace outfeed {

absl::StatusOr<std::vector<v1::Alert>> Client::Alerts(std::string_view run,
                                                      std::string_view attempt_id) const {
  auto request = RequestFor<v1::ListAlertsRequest>(run);
  request.set_attempt_id(attempt_id);
  return AskForList(*this, "WatchdogService/ListAlerts", request,
                    &v1::ListAlertsResponse::mutable_alerts);
}

absl::StatusOr<v1::GetWhyResponse> Client::Why(std::string_view run,
                                               std::string_view attempt_id) const {
  auto request = RequestFor<v1::GetWhyRequest>(run);
  request.set_attempt_id(attempt_id);
  return Ask<v1::GetWhyResponse>(*this, "WatchdogService/GetWhy", request);
}

absl::StatusOr<v1::GetRulesResponse> Client::Rules(std::string_view run) const {
  return Ask<v1::GetRulesResponse>(*this, "WatchdogService/GetRules",
                                   RequestFor<v1::GetRulesRequest>(run));
}

absl::Status Client::SetRules(std::string_view run, const v1::RuleSet& rules,
                              RuleChange change) const {
  auto request = RequestFor<v1::SetRulesRequest>(run);
  *request.mutable_rules() = rules;
  request.set_merge(change == RuleChange::kMerge);
  return Ask<v1::SetRulesResponse>(*this, "WatchdogService/SetRules", request).status();
}

absl::StatusOr<std::vector<v1::RawTensor>> Client::RawTensors(std::string_view run) const {
  return AskForList(*this, "WatchdogService/ListRawTensors",
                    RequestFor<v1::ListRawTensorsRequest>(run),
                    &v1::ListRawTensorsResponse::mutable_tensors);
}

absl::StatusOr<std::string> Client::RawTensorAsNpy(std::string_view run,
                                                   std::string_view id) const {
  auto request = RequestFor<v1::GetRawTensorRequest>(run);
  request.set_id(id);
  std::string npy;
  do {
    v1::GetRawTensorResponse page;
    OUTFEED_RETURN_IF_ERROR(Call("/outfeed.v1.WatchdogService/GetRawTensor", request, page));
    npy += page.npy();
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return npy;
}

}  // namespace outfeed
