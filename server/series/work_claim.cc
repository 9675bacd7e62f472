#include "server/series/work_claim.h"

#include <array>
#include <optional>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kIdBytes = sizeof(uint64_t);

std::string WithNewId(std::string_view prefix) {
  absl::BitGen random;
  std::string key(prefix);
  PutFixed(absl::Uniform<uint64_t>(random), key);
  return key;
}

}  // namespace

WorkClaim::WorkClaim(Store& store, std::string_view work)
    : store_(store),
      claims_prefix_(absl::StrCat(Key(kPendingTag), work, "+")),
      markers_prefix_(absl::StrCat(Key(kPendingTag), work, "/")),
      own_prefix_(WithNewId(markers_prefix_)) {}

WorkClaim::~WorkClaim() {
  if (counter_ == 0) return;
  // If this fails, it lapses.
  store_.Delete(kCatalogPartition, std::array{KeyRange::Only(ClaimKey(own_prefix_))}).IgnoreError();
}

std::string WorkClaim::ClaimKey(std::string_view marker_prefix) const {
  return absl::StrCat(claims_prefix_, marker_prefix.substr(markers_prefix_.size()));
}

absl::Status WorkClaim::Renew() {
  absl::MutexLock lock(mutex_);
  return RenewLocked();
}

absl::Status WorkClaim::RenewLocked() {
  while (store_.shared()) {
    const absl::Time began = absl::Now();
    std::optional<std::string> expected;
    if (counter_ != 0) expected = absl::StrCat(counter_);
    OUTFEED_ASSIGN_OR_RETURN(
        const bool set, store_.CompareAndSet(kCatalogPartition, ClaimKey(own_prefix_), expected,
                                             absl::StrCat(counter_ + 1)));
    if (set) {
      ++counter_;
      safe_until_ = began + kRound * (kRoundsToLapse - 1);
      break;
    }
    // The old id is of no more use, since another server may be about to delete its markers.
    own_prefix_ = WithNewId(markers_prefix_);
    counter_ = 0;
    safe_until_ = absl::InfinitePast();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> WorkClaim::MarkerPrefix() {
  absl::MutexLock lock(mutex_);
  if (absl::Now() >= safe_until_) OUTFEED_RETURN_IF_ERROR(RenewLocked());
  return own_prefix_;
}

absl::StatusOr<WorkClaim::Claims> WorkClaim::ReadClaims() {
  Claims claims;
  OUTFEED_RETURN_IF_ERROR(store_.Scan(
      kCatalogPartition, std::array{KeyRange::WithPrefix(claims_prefix_)},
      [&](std::string_view key, std::string_view counter) {
        claims[absl::StrCat(markers_prefix_, key.substr(claims_prefix_.size()))] = counter;
        return true;
      }));
  return claims;
}

absl::StatusOr<WorkClaim::Claims> WorkClaim::EndLapsedClaims() {
  OUTFEED_ASSIGN_OR_RETURN(Claims claims, ReadClaims());
  std::erase_if(renewals_, [&](const auto& seen) { return !claims.contains(seen.first); });
  for (auto& [prefix, counter] : claims) {
    Renewal& seen = renewals_[prefix];
    const bool changed = std::exchange(seen.counter, counter) != counter;
    seen.rounds_unchanged = changed ? 0 : seen.rounds_unchanged + 1;
  }
  for (const auto& [prefix, seen] : renewals_) {
    if (seen.rounds_unchanged < kRoundsToLapse) continue;
    OUTFEED_RETURN_IF_ERROR(
        store_.Delete(kCatalogPartition, std::array{KeyRange::Only(ClaimKey(prefix))}));
    claims.erase(prefix);
  }
  return claims;
}

absl::StatusOr<std::vector<Store::Entry>> WorkClaim::FindUnclaimed(size_t limit) {
  Claims claims;
  if (store_.shared()) {
    OUTFEED_ASSIGN_OR_RETURN(claims, EndLapsedClaims());
  }
  std::vector<KeyRange> unclaimed = {KeyRange::WithPrefix(markers_prefix_)};
  for (const auto& [prefix, counter] : claims) {
    std::string end = std::exchange(unclaimed.back().end, prefix);
    unclaimed.push_back({KeyRange::WithPrefix(prefix).end, std::move(end)});
  }
  std::vector<Store::Entry> markers;
  OUTFEED_RETURN_IF_ERROR(
      store_.Scan(kCatalogPartition, unclaimed, [&](std::string_view key, std::string_view value) {
        markers.push_back({std::string(kCatalogPartition), std::string(key), std::string(value)});
        return markers.size() < limit;
      }));
  if (markers.empty() || !store_.shared()) return markers;

  // A server may have started meanwhile. It stores its claim before any marker.
  OUTFEED_ASSIGN_OR_RETURN(claims, ReadClaims());
  std::erase_if(markers, [&](const Store::Entry& marker) {
    return claims.contains(marker.key.substr(0, markers_prefix_.size() + kIdBytes));
  });
  return markers;
}

}  // namespace outfeed
