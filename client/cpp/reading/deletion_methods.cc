// Client's methods that delete and bring back.

#include <algorithm>
#include <iterator>

#include "client/cpp/reading/calls.h"
#include "client/cpp/reading/client.h"
#include "outfeed/v1/transfer.pb.h"
#include "status/macros.h"

namespace outfeed {

absl::Status Client::Delete(std::string_view run, DeleteMode mode) const {
  auto request = RequestFor<v1::DeleteRunRequest>(run);
  request.set_purge(mode == DeleteMode::kPurge);
  return Ask<v1::DeleteRunResponse>(*this, "RunService/DeleteRun", request).status();
}

absl::StatusOr<std::vector<v1::DeletedRun>> Client::DeletedRuns(std::string_view project) const {
  v1::ListDeletedRunsRequest request;
  request.set_project(project);
  std::vector<v1::DeletedRun> runs;
  do {
    OUTFEED_ASSIGN_OR_RETURN(
        auto page, Ask<v1::ListDeletedRunsResponse>(*this, "RunService/ListDeletedRuns", request));
    std::ranges::move(*page.mutable_runs(), std::back_inserter(runs));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return runs;
}

absl::StatusOr<std::string> Client::Undelete(std::string_view run,
                                             const UndeleteOptions& options) const {
  auto request = RequestFor<v1::UndeleteRunRequest>(run);
  request.set_id(options.id);
  request.set_new_name(options.new_name);
  OUTFEED_ASSIGN_OR_RETURN(const auto response,
                           Ask<v1::UndeleteRunResponse>(*this, "RunService/UndeleteRun", request));
  return response.run();
}

absl::Status Client::Purge(std::string_view run, std::string_view id) const {
  auto request = RequestFor<v1::PurgeRunRequest>(run);
  request.set_id(id);
  return Ask<v1::PurgeRunResponse>(*this, "RunService/PurgeRun", request).status();
}

absl::StatusOr<v1::DeletedRun> Client::UndoImport(std::string_view run,
                                                  std::string_view import_id) const {
  auto request = RequestFor<v1::UndoImportRequest>(run);
  request.set_import_id(import_id);
  OUTFEED_ASSIGN_OR_RETURN(const auto response, Ask<v1::UndoImportResponse>(
                                                    *this, "TransferService/UndoImport", request));
  return response.deleted();
}

}  // namespace outfeed
