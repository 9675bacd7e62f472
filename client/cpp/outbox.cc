#include "client/cpp/outbox.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "status/macros.h"

namespace outfeed {

Outbox::Outbox(v1::Writer writer, SpoolFolder folder, size_t max_cached_bytes, Budget& budget,
               Warner& warner)
    : writer_(std::move(writer)),
      max_cached_bytes_(max_cached_bytes),
      budget_(budget),
      warner_(warner),
      reader_(std::move(folder)) {}

void Outbox::Add(uint64_t number, std::string bytes) {
  Entry entry = {number, std::make_shared<const std::string>(std::move(bytes)), absl::Now()};
  const absl::MutexLock lock(mutex_);
  if (state_.end) return;
  state_.last_number = number;
  if (MeansRunDeleted(state_.failure)) return;
  budget_.unspooled_bytes += entry.bytes->size();
  entries_.emplace(number, std::move(entry));
  ++version_;
}

void Outbox::End(v1::End end) {
  const absl::MutexLock lock(mutex_);
  if (!state_.end) state_.end = std::move(end);
  ++version_;
}

void Outbox::SetFailure(absl::Status failure) {
  const absl::MutexLock lock(mutex_);
  state_.failure = std::move(failure);
  if (MeansRunDeleted(state_.failure)) ForgetUpTo(std::numeric_limits<uint64_t>::max());
  ++version_;
}

std::optional<Outbox::Entry> Outbox::FirstUnspooled() const {
  const absl::MutexLock lock(mutex_);
  const auto first = entries_.upper_bound(spooled_number_);
  return first == entries_.end() ? std::nullopt : std::optional(first->second);
}

void Outbox::MarkSpooled(uint64_t number) {
  const absl::MutexLock lock(mutex_);
  spooled_number_ = number;
  const auto entry = entries_.find(number);
  if (entry == entries_.end()) return;
  const size_t size = entry->second.bytes->size();
  budget_.unspooled_bytes -= size;
  // While the server is away, nothing is sent soon enough to be worth keeping.
  if (state_.failure.ok() && budget_.cached_bytes + size <= max_cached_bytes_) {
    budget_.cached_bytes += size;
  } else {
    entries_.erase(entry);
  }
}

Outbox::State Outbox::state() const {
  const absl::MutexLock lock(mutex_);
  return state_;
}

void Outbox::WaitUntilDurable(uint64_t number, absl::Time deadline) const {
  const auto done = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return state_.progress.durable_number() >= number || state_.is_settled();
  };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithDeadline(absl::Condition(&done), deadline);
}

void Outbox::WaitUntilSettled(absl::Time deadline) const {
  WaitUntilDurable(std::numeric_limits<uint64_t>::max(), deadline);
}

uint64_t Outbox::WaitForChange(uint64_t version, absl::Time deadline) const {
  const auto changed = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return version_ != version; };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithDeadline(absl::Condition(&changed), deadline);
  return version_;
}

void Outbox::Stir() {
  const absl::MutexLock lock(mutex_);
  ++version_;
}

v1::Hello Outbox::Greeting() {
  v1::Hello hello;
  *hello.mutable_writer() = writer_;
  hello.set_run_id(state().progress.run_id());
  return hello;
}

absl::StatusOr<Outgoing> Outbox::Next(uint64_t number) {
  uint64_t last_absent = 0;
  {
    const absl::MutexLock lock(mutex_);
    if (number > state_.last_number) return state_.end ? Outgoing(*state_.end) : Outgoing();
    const auto entry = entries_.lower_bound(number);
    if (entry != entries_.end() && entry->first == number) return entry->second.bytes;
    last_absent = entry == entries_.end() ? state_.last_number : entry->first - 1;
  }
  OUTFEED_ASSIGN_OR_RETURN(Outgoing next, reader_.Read(number, /*writer_is_dead=*/false));
  if (std::holds_alternative<BatchBytes>(next)) return next;
  v1::Skip skip = std::holds_alternative<v1::Skip>(next)
                      ? std::get<v1::Skip>(next)
                      : SkipOf(number, last_absent, "the batch is missing from the spool");
  skip.set_last_number(std::min(skip.last_number(), last_absent));
  // An earlier stream's batches may have become durable since this one began.
  if (const uint64_t durable = state().progress.durable_number(); durable >= number) {
    return SkipOf(number, durable, "the batch was acknowledged");
  }
  warner_.Once("skipped", absl::StrCat("some logged data is lost: ", skip.reason()));
  const absl::MutexLock lock(mutex_);
  ++state_.rejection_count;
  return skip;
}

void Outbox::OnResponse(const v1::IngestResponse& response) {
  for (const v1::Rejection& rejection : response.rejections()) {
    // Numbers are left out of the topic, since one cause recurs with a new step each time.
    std::string topic = rejection.reason();
    std::erase_if(topic, [](char c) { return c >= '0' && c <= '9'; });
    warner_.OnceFor(topic, "the server rejected some logged data: " + rejection.reason());
  }
  const absl::MutexLock lock(mutex_);
  MergeProgress(response, state_.progress);
  state_.ended |= response.ended();
  state_.failure = absl::OkStatus();
  state_.rejection_count += response.rejections_size();
  stop_requested_ = response.has_stop();
  ForgetUpTo(response.durable_number());
  ++version_;
}

void Outbox::ForgetUpTo(uint64_t number) {
  for (auto entry = entries_.begin(); entry != entries_.end() && entry->first <= number;
       entry = entries_.erase(entry)) {
    (entry->first <= spooled_number_ ? budget_.cached_bytes : budget_.unspooled_bytes) -=
        entry->second.bytes->size();
  }
}

}  // namespace outfeed
