#include "client/transfer/import_claim.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr std::string_view kMethod = "/outfeed.v1.TransferService/ClaimImport";

absl::Status Overtaken() { return absl::AbortedError("another import of this log came between"); }

}  // namespace

ImportClaim::ImportClaim(ServerCalls& calls, v1::ClaimImportRequest request)
    : calls_(calls), request_(std::move(request)) {}

ImportClaim::~ImportClaim() { StopRenewing(); }

absl::Status ImportClaim::Acquire(ImportListener& listener) {
  v1::ClaimImportResponse response;
  absl::Time asked = absl::Now();
  const absl::Time began = asked;
  for (bool told = false;; told = true, asked = absl::Now()) {
    OUTFEED_RETURN_IF_ERROR(calls_.Call(kMethod, request_, response));
    lease_ = absl::Milliseconds(response.lease_ms());
    const v1::Importer& holder = response.holder();
    if (holder.id() == request_.importer().id()) break;
    // One that has outlived its lease is alive.
    if (holder.follows() && asked - began > lease_ + absl::Seconds(1)) {
      return absl::AlreadyExistsError(absl::StrCat(
          holder.description(),
          " is following this log, or one with the same first row, into the run; end that first"));
    }
    if (!told) {
      listener.OnNotice(absl::StrCat("waiting for the import of this log by ", holder.description(),
                                     "; if that was killed, this takes a few seconds"));
    }
    if (listener.interrupted()) return InterruptedError();
    absl::SleepFor(absl::Milliseconds(200));
  }
  run_id_ = response.run_id();
  {
    absl::MutexLock lock(mutex_);
    renewed_ = asked;
  }
  renewer_ = std::thread([this] {
    while (!ending_.WaitForNotificationWithTimeout(lease_ / 4)) Renew().IgnoreError();
  });
  return absl::OkStatus();
}

absl::Status ImportClaim::Renew() {
  const absl::Time asked = absl::Now();
  v1::ClaimImportResponse response;
  OUTFEED_RETURN_IF_ERROR(calls_.client().Call(kMethod, request_, response));
  if (response.run_id() != run_id_) return RunReplacedError();
  absl::MutexLock lock(mutex_);
  lost_ |= !response.renewed();
  renewed_ = std::max(renewed_, asked);
  return lost_ ? Overtaken() : absl::OkStatus();
}

absl::Status ImportClaim::Confirm() {
  {
    absl::MutexLock lock(mutex_);
    if (lost_) return Overtaken();
    if (absl::Now() - renewed_ < lease_ / 2) return absl::OkStatus();
  }
  return Renew();
}

void ImportClaim::StopRenewing() {
  if (!renewer_.joinable()) return;
  ending_.Notify();
  renewer_.join();
}

void ImportClaim::Release() {
  if (!renewer_.joinable()) return;
  StopRenewing();
  v1::ClaimImportRequest request = request_;
  request.set_release(true);
  v1::ClaimImportResponse response;
  calls_.client().Call(kMethod, request, response).IgnoreError();
}

}  // namespace outfeed
