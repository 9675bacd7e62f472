#include "server/transport/auth/dispatch.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "formats/text/quote.h"
#include "server/base/log.h"
#include "server/base/metrics.h"
#include "server/transport/address.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

constexpr size_t kMaxQueryBytes = 4 << 20;

const metrics::Counter kRefusals("outfeed_access_refusals_total",
                                 "Requests refused for their token, or for lack of one.");
const metrics::Counter kFaults("outfeed_rpc_faults_total",
                               "Calls that failed through the fault of the server or its store.");

// The fields along `path`. Empty unless it leads through single messages to text.
std::vector<const FieldDescriptor*> Resolve(const Descriptor* message, std::string_view path) {
  std::vector<const FieldDescriptor*> fields;
  for (const std::string_view name : absl::StrSplit(path, '.')) {
    if (message == nullptr || (!fields.empty() && fields.back()->is_repeated())) return {};
    const FieldDescriptor* field = message->FindFieldByName(name);
    if (field == nullptr) return {};
    fields.push_back(field);
    message = field->message_type();
  }
  if (fields.back()->type() != FieldDescriptor::TYPE_STRING) return {};
  return fields;
}

absl::Status CheckName(const Grant& grant, std::string_view name) {
  absl::Status covered = grant.CheckCovers(name);
  if (covered.ok()) return covered;
  return absl::PermissionDeniedError(absl::StrCat(Quoted(name), ": ", covered.message()));
}

absl::Status CheckField(const Grant& grant, const Method::Message& request, std::string_view path) {
  const std::vector<const FieldDescriptor*> fields = Resolve(request.GetDescriptor(), path);
  if (fields.empty()) return grant.CheckCoversAll();
  const Method::Message* message = &request;
  for (size_t i = 0; i + 1 < fields.size(); ++i) {
    message = &message->GetReflection()->GetMessage(*message, fields[i]);
  }
  const auto& reflection = *message->GetReflection();
  const FieldDescriptor* names = fields.back();
  if (!names->is_repeated()) return CheckName(grant, reflection.GetString(*message, names));
  const int count = reflection.FieldSize(*message, names);
  // A method might take an empty list to mean every run.
  if (count == 0) return grant.CheckCoversAll();
  for (int i = 0; i < count; ++i) {
    OUTFEED_RETURN_IF_ERROR(CheckName(grant, reflection.GetRepeatedString(*message, names, i)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckDeclarations(const MethodTable& table) {
  for (const Method& method : table.methods()) {
    if (method.access.scope != Access::Scope::kRuns) continue;
    bool sound = method.handle != nullptr && !method.access.run_fields.empty();
    for (const std::string& path : method.access.run_fields) {
      sound = sound && !Resolve(method.descriptor->input_type(), path).empty();
    }
    if (sound) continue;
    return absl::InternalError(absl::StrCat("the access of ", method.descriptor->name(),
                                            " must name string fields of a unary request"));
  }
  return absl::OkStatus();
}

size_t MaxRequestBytes(const Method& method) {
  const bool query =
      method.access.role == Role::kRead && (method.access.scope == Access::Scope::kRuns ||
                                            method.descriptor->name().starts_with("List"));
  return query ? kMaxQueryBytes : kMaxMessageSize;
}

absl::Status Dispatch(const Authenticator& authenticator, const Caller& caller,
                      const Method& method, const Call& call, const Method::Message& request,
                      Method::Message& response) {
  OUTFEED_RETURN_IF_ERROR(authenticator.Recheck(caller));
  if (!caller.grant->covers_all_projects()) {
    for (const std::string& path : method.access.run_fields) {
      OUTFEED_RETURN_IF_ERROR(CheckField(*caller.grant, request, path));
    }
  }
  OUTFEED_RETURN_IF_ERROR(method.handle(call, request, response));
  // A tail that was waiting must not bring what was logged after its token was revoked.
  return method.access.role == Role::kRead ? authenticator.Recheck(caller) : absl::OkStatus();
}

void CallMeter::Finish(const absl::Status& status) const {
  const std::string_view name = method_.descriptor->name();
  metrics::Counter("outfeed_rpc_calls_total", "Finished calls, over gRPC and HTTP.",
                   {{"method", name}, {"code", absl::StatusCodeToString(status.code())}})
      .Add();
  if (method_.handle != nullptr) {
    metrics::Latency("outfeed_rpc_seconds", "Time from a unary call's arrival to its answer.",
                     {{"method", name}})
        .Observe(std::chrono::steady_clock::now() - start_);
  }
  NoteIfRefused(name, peer_, status);
  if (absl::IsInternal(status) || absl::IsDataLoss(status) || absl::IsUnknown(status)) {
    kFaults.Add();
    static LogThrottle throttle;
    if (throttle.Allows()) LogError(absl::StrCat(name, " failed: ", status.message()));
  }
}

void NoteIfRefused(std::string_view what, std::string_view peer, const absl::Status& status) {
  if (!absl::IsUnauthenticated(status) && !absl::IsPermissionDenied(status)) return;
  kRefusals.Add();
  static LogThrottle throttle;
  if (throttle.Allows()) {
    LogWarning(absl::StrCat("refused ", what, " to ", peer, ": ", status.message()));
  }
}

}  // namespace outfeed
