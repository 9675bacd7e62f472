#include "client/cpp/transport/spool_uploader.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/transport/address_list.h"

namespace outfeed {
namespace {

constexpr absl::Duration kRoundInterval = absl::Milliseconds(200);

}  // namespace

Courier::Courier(const WriterSettings& settings, std::shared_ptr<Connection> connection,
                 Warner& warner)
    : settings_(settings),
      family_(SpoolFolder::Of(settings.spool_root, settings.writer).path().parent_path()),
      warner_(warner),
      sender_(std::move(connection)) {}

void Courier::Run() {
  while (!DeliverLeftovers()) {
    if (!sender_.BackOff()) return;
  }
  {
    const absl::MutexLock lock(mutex_);
    leftovers_done_ = true;
  }
  while (true) {
    uint64_t round = 0;
    {
      const auto wanted = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
        return cancelled_ || requested_round_ > finished_round_;
      };
      const absl::MutexLock lock(mutex_);
      mutex_.AwaitWithTimeout(absl::Condition(&wanted), kRoundInterval);
      if (cancelled_) break;
      round = requested_round_;
    }
    if (HasForked() && !DeliverChildren()) {
      sender_.BackOff();
      continue;
    }
    const absl::MutexLock lock(mutex_);
    finished_round_ = round;
  }
  children_.clear();
}

void Courier::Cancel() {
  {
    const absl::MutexLock lock(mutex_);
    cancelled_ = true;
  }
  sender_.Cancel();
}

uint64_t Courier::RequestRound() {
  sender_.Hurry();
  if (!HasForked()) return 0;
  const absl::MutexLock lock(mutex_);
  return ++requested_round_;
}

bool Courier::WaitForRound(uint64_t ticket, absl::Time deadline) {
  const auto done = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return finished_round_ >= ticket || cancelled_;
  };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithDeadline(absl::Condition(&done), deadline);
  return finished_round_ >= ticket;
}

bool Courier::WaitForLeftovers(absl::Time deadline) {
  const absl::MutexLock lock(mutex_);
  return mutex_.AwaitWithDeadline(absl::Condition(&leftovers_done_), deadline);
}

bool Courier::DeliverLeftovers() {
  // A root that cannot be listed cannot be written either, and the writer says so.
  const auto spools = FindSpools(settings_.spool_root).value_or(std::vector<FoundSpool>());
  for (const auto& [folder, header] : spools) {
    if (!header.ok() || header->writer.run() != settings_.writer.run() ||
        !LeadToOneStore(header->server, settings_.endpoint.server) ||
        folder.path().parent_path() == family_) {
      continue;
    }
    const auto delivery = SpoolDelivery::Claim(folder, SpoolDelivery::Writers::kDeadOnly);
    if (!delivery.ok()) {
      warner_.Once("leftover", absl::StrCat("an earlier start's spool cannot be delivered: ",
                                            delivery.status().message()));
    } else if (*delivery != nullptr && !Deliver(**delivery, folder)) {
      return false;
    }
  }
  return true;
}

bool Courier::DeliverChildren() {
  for (const SpoolFolder& folder :
       SpoolFolder::FindAll(family_).value_or(std::vector<SpoolFolder>())) {
    if (folder.path().filename() == settings_.writer.id()) continue;
    std::unique_ptr<SpoolDelivery>& child = children_[folder.path()];
    if (child == nullptr) {
      child = SpoolDelivery::Claim(folder, SpoolDelivery::Writers::kAlsoLiving).value_or(nullptr);
    }
    if (child != nullptr && !Deliver(*child, folder)) return false;
    if (child == nullptr || child->is_complete()) children_.erase(folder.path());
  }
  return true;
}

bool Courier::Deliver(SpoolDelivery& delivery, const SpoolFolder& folder) {
  const absl::Status status = delivery.Advance(sender_);
  for (const std::string& reason : delivery.TakeLosses()) {
    warner_.Once("spooled loss", "some data that another process spooled is lost: " + reason);
  }
  for (const std::string& notice : delivery.TakeNotices()) warner_.Once(notice, notice);
  if (MeansRunDeleted(status)) {
    delivery.Discard();
  } else if (IsRefusal(status)) {
    warner_.Once("spool refused", absl::StrCat("the spool ", folder.path().string(),
                                               " was refused, and is kept: ", status.message()));
  }
  return status.ok() || IsRefusal(status);
}

}  // namespace outfeed
