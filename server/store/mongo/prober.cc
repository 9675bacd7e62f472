#include "server/store/mongo/prober.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/log.h"

namespace outfeed::mongo {
namespace {

constexpr absl::Duration kInterval = absl::Milliseconds(500);
// With the interval, it must stay within kLongestUncheckedFormat.
constexpr absl::Duration kPatience = absl::Seconds(5);

}  // namespace

Prober::Prober(std::string name, std::function<absl::Status()> probe, Clock clock)
    : name_(std::move(name)), probe_(std::move(probe)), clock_(std::move(clock)) {
  probing_.Start("probe", clock_, kInterval, [this] { Probe(); });
}

absl::Status Prober::status() const {
  absl::ReaderMutexLock lock(mutex_);
  if (!last_.ok()) return absl::UnavailableError(last_.message());
  if (clock_() < overdue_from_) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("the database at ", name_, " does not answer"));
}

void Prober::Probe() {
  {
    absl::MutexLock lock(mutex_);
    overdue_from_ = clock_() + kPatience;
  }
  const absl::Status result = probe_();
  bool was_failing = false;
  bool was_overdue = false;
  {
    absl::MutexLock lock(mutex_);
    was_failing = !std::exchange(last_, result).ok();
    was_overdue = std::exchange(overdue_from_, absl::InfiniteFuture()) <= clock_();
  }
  if (!result.ok() && !was_failing) LogError(absl::StrCat("not ready: ", result.message()));
  if (result.ok() && (was_failing || was_overdue)) {
    LogInfo(absl::StrCat("ready again: the database at ", name_, " answers"));
  }
}

}  // namespace outfeed::mongo
