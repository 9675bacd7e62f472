#include "client/cpp/transport/spool_uploader.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace outfeed {
namespace {

constexpr absl::Duration kRoundInterval = absl::Milliseconds(200);

}  // namespace

SpoolUploader::SpoolUploader(const std::filesystem::path& root, SpoolHeader own,
                             Connection connection, Warner& warner)
    : own_(std::move(own)),
      family_(SpoolFolder::Of(root, own_.writer).path().parent_path()),
      warner_(warner),
      sender_(std::move(connection)) {}

void SpoolUploader::Run() {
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

void SpoolUploader::Cancel() {
  {
    const absl::MutexLock lock(mutex_);
    cancelled_ = true;
  }
  sender_.Cancel();
}

uint64_t SpoolUploader::RequestRound() {
  sender_.Hurry();
  if (!HasForked()) return 0;
  const absl::MutexLock lock(mutex_);
  return ++requested_round_;
}

bool SpoolUploader::WaitForRound(uint64_t ticket, absl::Time deadline) {
  const auto done = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return finished_round_ >= ticket || cancelled_;
  };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithDeadline(absl::Condition(&done), deadline);
  return finished_round_ >= ticket;
}

bool SpoolUploader::WaitForLeftovers(absl::Time deadline) {
  const absl::MutexLock lock(mutex_);
  return mutex_.AwaitWithDeadline(absl::Condition(&leftovers_done_), deadline);
}

bool SpoolUploader::DeliverLeftovers() {
  // A root that cannot be listed cannot be written either, and the writer says so.
  const auto spools = FindSpools(family_.parent_path()).value_or(std::vector<FoundSpool>());
  for (const auto& [folder, header] : spools) {
    if (!header.ok() || header->writer.run() != own_.writer.run() ||
        !LeadToOneStore(header->server, own_.server) || folder.path().parent_path() == family_) {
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

bool SpoolUploader::DeliverChildren() {
  for (const SpoolFolder& folder :
       SpoolFolder::FindAll(family_).value_or(std::vector<SpoolFolder>())) {
    if (folder.path().filename() == own_.writer.id()) continue;
    std::unique_ptr<SpoolDelivery>& child = children_[folder.path()];
    if (child == nullptr) {
      child = SpoolDelivery::Claim(folder, SpoolDelivery::Writers::kAlsoLiving).value_or(nullptr);
    }
    if (child != nullptr && !Deliver(*child, folder)) return false;
    if (child == nullptr || child->is_complete()) children_.erase(folder.path());
  }
  return true;
}

bool SpoolUploader::Deliver(SpoolDelivery& delivery, const SpoolFolder& folder) {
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
