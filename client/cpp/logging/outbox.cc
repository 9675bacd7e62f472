#include "client/cpp/logging/outbox.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <memory>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// The spool may still hold some acknowledged batches, and a gap would then end just before those.
constexpr uint64_t kAcknowledgedTalliesKept = 1024;

}  // namespace

Outbox::Outbox(v1::Writer writer, SpoolFolder folder, size_t max_cached_bytes, BatchQueue& queue,
               Budget& budget, Warner& warner)
    : writer_(std::move(writer)),
      max_cached_bytes_(max_cached_bytes),
      queue_(queue),
      budget_(budget),
      warner_(warner),
      reader_(std::move(folder)) {}

void Outbox::Add(uint64_t number, std::string bytes, Tally logged) {
  const absl::MutexLock lock(mutex_);
  if (state_.end) return;
  if (MeansRunDeleted(state_.failure)) tallies_.clear();
  tallies_[number] = logged;
  AddLocked(number, std::move(bytes));
}

void Outbox::AddLocked(uint64_t number, std::string bytes) {
  state_.last_number = number;
  if (MeansRunDeleted(state_.failure)) return;
  budget_.unspooled_bytes += bytes.size();
  entries_.emplace(
      number, Entry{number, std::make_shared<const std::string>(std::move(bytes)), absl::Now()});
  ++version_;
}

void Outbox::AddLast(v1::Batch batch) {
  batch.set_number(state_.last_number + 1);
  tallies_[batch.number()] = queue_.logged();
  AddLocked(batch.number(), batch.SerializeAsString());
}

void Outbox::End(v1::End end, std::optional<v1::Batch> description) {
  const absl::MutexLock lock(mutex_);
  if (state_.end) return;
  const Tally logged = queue_.logged();
  if (const Tally left = logged - tallies_.rbegin()->second; left != Tally()) {
    v1::Batch batch;
    left.AddTo(*batch.mutable_dropped());
    batch.mutable_dropped()->set_reason("the process ended before this could be put in a batch");
    AddLast(std::move(batch));
    ++state_.rejection_count;
  }
  if (description) AddLast(*std::move(description));
  logged.AddTo(*end.mutable_logged());
  state_.end = std::move(end);
  ++version_;
}

void Outbox::SetFailure(absl::Status failure) {
  const absl::MutexLock lock(mutex_);
  state_.failure = std::move(failure);
  budget_.server_is_away = true;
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

SpoolTally Outbox::TallySoFar() const {
  const absl::MutexLock lock(mutex_);
  if (state_.end) return {state_.last_number, *state_.end};
  const Tally logged = queue_.logged();
  SpoolTally tally = {state_.last_number + (logged == tallies_.rbegin()->second ? 0 : 1)};
  tally.end.set_outcome(v1::OUTCOME_LOST);
  logged.AddTo(*tally.end.mutable_logged());
  return tally;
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

void Outbox::WaitUntilSafe(uint64_t number, absl::Time deadline) const {
  const auto done = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return state_.progress.durable_number() >= number || MeansRunDeleted(state_.failure) ||
           (!state_.failure.ok() && spooled_number_ >= number);
  };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithDeadline(absl::Condition(&done), deadline);
}

uint64_t Outbox::WaitForChange(uint64_t version, absl::Time deadline) const {
  const auto changed = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return version_ != version; };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithDeadline(absl::Condition(&changed), deadline);
  return version_;
}

void Outbox::NotifyChange() {
  const absl::MutexLock lock(mutex_);
  ++version_;
}

v1::Hello Outbox::MakeHello() { return state().progress.MakeHello(writer_); }

absl::StatusOr<Outgoing> Outbox::Next(uint64_t number) {
  uint64_t last_absent = 0;
  {
    const absl::MutexLock lock(mutex_);
    if (state_.end && description_) AddLast(*std::exchange(description_, std::nullopt));
    if (number > state_.last_number) return state_.end ? Outgoing(*state_.end) : Outgoing();
    const auto entry = entries_.lower_bound(number);
    if (entry != entries_.end() && entry->first == number) return entry->second.bytes;
    last_absent = entry == entries_.end() ? state_.last_number : entry->first - 1;
  }
  OUTFEED_ASSIGN_OR_RETURN(Outgoing next, reader_.Read(number, /*writer_is_dead=*/false));
  if (std::holds_alternative<BatchBytes>(next)) return next;
  // An earlier stream's batches may have become durable since this one began.
  if (const uint64_t durable = state().progress.durable_number(); durable >= number) {
    return SkipOf(number, durable, "the batch was acknowledged");
  }
  return GiveUp(number, last_absent, next);
}

v1::Skip Outbox::GiveUp(uint64_t number, uint64_t last_absent, const Outgoing& found) {
  const auto* unreadable = std::get_if<v1::Skip>(&found);
  v1::Skip skip =
      unreadable ? *unreadable : SkipOf(number, last_absent, "the batch is missing from the spool");
  skip.set_last_number(std::min(skip.last_number(), last_absent));
  std::string size;
  bool describe_again = false;
  {
    const absl::MutexLock lock(mutex_);
    if (std::optional<v1::Skip> of_store = state_.progress.SkipFor(number, skip)) {
      skip = *std::move(of_store);
    } else {
      must_describe_again_ = true;  // A batch that the spool has lost may have held them too.
    }
    describe_again = std::exchange(must_describe_again_, false);
    const auto before = tallies_.find(number - 1), after = tallies_.find(skip.last_number());
    if (after != tallies_.end()) after->second.AddTo(*skip.mutable_logged());
    if (after != tallies_.end() && before != tallies_.end()) {
      const Tally lost = after->second - before->second;
      size = absl::StrCat(" (points: ", lost.points, ", tensors: ", lost.tensors,
                          ", evaluations: ", lost.evaluations, ")");
    }
    ++state_.rejection_count;
  }
  warner_.Once(skip.reason(), absl::StrCat("some logged data is lost", size, ": ", skip.reason()));
  if (std::optional<v1::Batch> late = describe_again ? queue_.DescribeAgain() : std::nullopt) {
    const absl::MutexLock lock(mutex_);
    description_ = std::move(late);
  }
  return skip;
}

void Outbox::OnResponse(const v1::IngestResponse& response) {
  for (const v1::Rejection& rejection : response.rejections()) {
    // Numbers are left out of the topic, since one cause recurs with a new step each time.
    std::string topic = rejection.reason();
    std::erase_if(topic, [](char c) { return c >= '0' && c <= '9'; });
    warner_.OnceFor(topic, "the server rejected some logged data: " + rejection.reason());
  }
  for (const std::string& notice : response.notices()) warner_.Once(notice, notice);
  const absl::MutexLock lock(mutex_);
  must_describe_again_ |= state_.progress.Update(response);
  budget_.server_is_away = false;
  state_.ended |= response.ended();
  state_.failure = absl::OkStatus();
  state_.rejection_count += response.rejections_size();
  stop_requested_ = response.has_stop();
  ForgetUpTo(response.durable_number());
  // The first stays, for the size of a gap that begins at the start.
  while (tallies_.size() > 2) {
    const auto oldest = std::next(tallies_.begin());
    if (oldest->first + kAcknowledgedTalliesKept >= response.durable_number()) break;
    tallies_.erase(oldest);
  }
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
