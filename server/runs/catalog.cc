#include "server/runs/catalog.h"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "formats/text/quote.h"
#include "server/base/stream.h"
#include "server/runs/deletions.h"
#include "server/runs/hello.h"
#include "server/runs/roster.h"
#include "server/runs/stops.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

using storage::NameRecord;
using storage::RunRecord;

constexpr size_t kRunIdBytes = 16;
constexpr size_t kReopeningsStopped = 4;

std::string NameKey(std::string_view name) { return absl::StrCat(Key(kNameTag), name); }

std::string NewRunId() {
  absl::BitGen random;
  return absl::StrFormat("%016x", absl::Uniform<uint64_t>(random));
}

bool IsRunId(std::string_view text) {
  return text.size() == kRunIdBytes && std::ranges::all_of(text, absl::ascii_isxdigit);
}

absl::Status UnknownRun(std::string_view name) {
  return absl::NotFoundError(
      absl::StrCat("there is no run named ", Quoted(name), "; `outfeed runs` lists the runs"));
}

absl::Status NameTaken(std::string_view name) {
  return absl::AlreadyExistsError(
      absl::StrCat("another run is named ", Quoted(name), "; rename or delete that one first"));
}

// Since when it has no name, or 0.
int64_t NamelessSince(const RunRecord& run) { return std::max(run.deleted_us(), run.hidden_us()); }

template <typename Change>
absl::Status UpdateRun(Store& store, std::string_view run_id, Change change) {
  return UpdateRecord<RunRecord>(store, RunPartition(run_id), Key(kRunTag), [&](RunRecord& run) {
    if (run.deleted_us() != 0) return UnknownRun(run.name());
    change(run);
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status DeletedRunError(std::string_view name) {
  // ingest.proto promises both the trailer and how the message begins.
  absl::Status status = absl::FailedPreconditionError(
      absl::StrCat("run deleted: ", Quoted(name),
                   " was deleted after this writer started, so its data is refused"));
  status.SetPayload(kErrorTrailer, absl::Cord("run-deleted"));
  return status;
}

std::string DeletedRunNotice(std::string_view name) {
  return absl::StrCat("this job's run of the name ", Quoted(name),
                      " was deleted; what it logs is kept with the deleted run for now, and "
                      "`outfeed undelete` brings all of it back");
}

absl::StatusOr<RunRecord> ReadRunRecord(Store& store, std::string_view run_id) {
  OUTFEED_ASSIGN_OR_RETURN(auto stored,
                           GetRecord<RunRecord>(store, RunPartition(run_id), Key(kRunTag)));
  return std::move(stored.record);
}

absl::StatusOr<Enrolment> Catalog::Enrol(const v1::Hello& hello, absl::Time received,
                                         const Admission& admit) {
  OUTFEED_ASSIGN_OR_RETURN(Introduction introduction, ReadHello(hello, received));
  const std::string& name = hello.writer().run();
  if (admit != nullptr) OUTFEED_RETURN_IF_ERROR(admit(name));
  // Only the ranks of one group compete for a roster.
  const size_t hash = absl::HashOf(name, hello.writer().rank() / kRanksPerGroup);
  absl::MutexLock lock(enrolment_mutexes_[hash % enrolment_mutexes_.size()]);

  Enrolment enrolment{.run_id = hello.run_id(), .clock_offset = introduction.clock_offset};
  RunRecord run;
  if (IsRunId(enrolment.run_id)) {
    OUTFEED_ASSIGN_OR_RETURN(run, ReadRunRecord(store_, enrolment.run_id));
  }
  OUTFEED_ASSIGN_OR_RETURN(const Resolved earlier, ResolveEarlier(name, /*or_resumed=*/true));
  // An id that this store has never seen came from another; the name is then all there is.
  if (run.name().empty()) {
    enrolment.run_id = earlier.run_id;
    if (earlier.run_id.empty()) {
      OUTFEED_ASSIGN_OR_RETURN(enrolment.run_id, FindOrCreate(name, introduction.started_by));
    }
    OUTFEED_ASSIGN_OR_RETURN(run, ReadRunRecord(store_, enrolment.run_id));
  }
  if (admit != nullptr) OUTFEED_RETURN_IF_ERROR(admit(run.name()));
  if (run.deleted_us() != 0) return DeletedRunError(name);
  const uint32_t number = earlier.run_id == enrolment.run_id ? earlier.number : 0;
  introduction.member.set_opened_number(number);
  if (introduction.parent.has_value()) {
    introduction.parent->set_opened_number(number);
    OUTFEED_RETURN_IF_ERROR(TakeSlot(store_, enrolment.run_id, *introduction.parent).status());
  }
  OUTFEED_ASSIGN_OR_RETURN(enrolment.slot, TakeSlot(store_, enrolment.run_id, introduction.member));
  if (FateOf(run, enrolment.slot) == Fate::kPurged) return DeletedRunError(name);
  return enrolment;
}

absl::StatusOr<std::string> Catalog::FindOrCreate(std::string_view name, absl::Time started) {
  while (true) {
    OUTFEED_RETURN_IF_ERROR(Holder(name).status());
    OUTFEED_ASSIGN_OR_RETURN(auto stored,
                             GetRecord<NameRecord>(store_, kCatalogPartition, NameKey(name)));
    for (const storage::FormerRun& former : stored.record.former_runs()) {
      if (started < absl::FromUnixMicros(former.until_us())) return former.run_id();
    }
    if (!stored.record.run_id().empty()) return stored.record.run_id();

    // The run first, so that a name never leads to nothing.
    std::string run_id = NewRunId();
    OUTFEED_RETURN_IF_ERROR(UpdateRun(store_, run_id, [&](RunRecord& run) {
      run.set_name(name);
      run.set_created_us(absl::ToUnixMicros(Now()));
    }));
    stored.record.set_run_id(run_id);
    OUTFEED_ASSIGN_OR_RETURN(const bool set,
                             store_.CompareAndSet(kCatalogPartition, NameKey(name), stored.bytes,
                                                  stored.record.SerializeAsString()));
    if (set) return run_id;
    OUTFEED_RETURN_IF_ERROR(store_.Delete(RunPartition(run_id), std::array{KeyRange::All()}));
  }
}

absl::StatusOr<std::string> Catalog::Holder(std::string_view name) {
  OUTFEED_ASSIGN_OR_RETURN(const auto stored,
                           GetRecord<NameRecord>(store_, kCatalogPartition, NameKey(name)));
  const std::string& run_id = stored.record.run_id();
  if (run_id.empty()) return run_id;
  OUTFEED_ASSIGN_OR_RETURN(const RunRecord run, ReadRunRecord(store_, run_id));
  if (NamelessSince(run) == 0) return run_id;
  OUTFEED_RETURN_IF_ERROR(Release(name, run_id, absl::FromUnixMicros(NamelessSince(run))));
  return "";
}

absl::Status Catalog::Claim(std::string_view name, std::string_view run_id) {
  return UpdateRecord<NameRecord>(store_, kCatalogPartition, NameKey(name), [&](NameRecord& held) {
    if (!held.run_id().empty() && held.run_id() != run_id) return NameTaken(name);
    held.set_run_id(run_id);
    held.set_claims(held.claims() + 1);
    return absl::OkStatus();
  });
}

// It leaves a living run the name that the run itself records.
absl::Status Catalog::Release(std::string_view name, std::string_view run_id, absl::Time until) {
  return UpdateRecord<NameRecord>(store_, kCatalogPartition, NameKey(name), [&](NameRecord& held) {
    if (held.run_id() != run_id) return absl::OkStatus();
    OUTFEED_ASSIGN_OR_RETURN(const RunRecord run, ReadRunRecord(store_, run_id));
    if (NamelessSince(run) == 0 && run.name() == name) return absl::OkStatus();
    held.clear_run_id();
    storage::FormerRun& former = *held.add_former_runs();
    former.set_run_id(run_id);
    former.set_until_us(absl::ToUnixMicros(until));
    return absl::OkStatus();
  });
}

absl::StatusOr<std::string> Catalog::AttemptIdOf(const v1::Writer& writer,
                                                 const Enrolment& enrolment) {
  if (writer.kind() == v1::WRITER_KIND_SIDE_JOB) return "";
  // Large jobs have launch ids, and so are spared that each rank reads every other's record. Where
  // that gives another answer than all records would, the watchdog corrects it.
  std::optional<uint32_t> near_rank;
  if (!writer.launch_id().empty()) near_rank = writer.rank();
  OUTFEED_ASSIGN_OR_RETURN(const auto writers, ReadWriters(store_, enrolment.run_id, near_rank));
  for (const Launch& launch : GroupIntoLaunches(writers, Now())) {
    const auto slot_of = [&](size_t i) { return writers[i].slot; };
    if (std::ranges::count(launch.writers, enrolment.slot, slot_of) > 0) return launch.info.id;
  }
  if (std::ranges::count(writers, enrolment.slot, &WriterRecord::slot) > 0) return "";
  // The run is probably being deleted, which the writer's next try will find.
  return absl::UnavailableError("the writer's record is gone; try again");
}

absl::StatusOr<Catalog::Resolved> Catalog::Resolve(std::string_view name) {
  Resolved resolved;
  OUTFEED_ASSIGN_OR_RETURN(resolved.run_id, Holder(name));
  const size_t tilde = name.rfind('~');
  if (!resolved.run_id.empty() || tilde == std::string_view::npos) return resolved;
  const std::string_view digits = name.substr(tilde + 1);
  if (!absl::SimpleAtoi(digits, &resolved.number) || resolved.number == 0 ||
      absl::StrCat(resolved.number) != digits) {
    return Resolved();
  }
  OUTFEED_ASSIGN_OR_RETURN(resolved.run_id, Holder(name.substr(0, tilde)));
  return resolved;
}

absl::StatusOr<Catalog::Resolved> Catalog::ResolveEarlier(std::string_view name, bool or_resumed) {
  if (name.find('~') == std::string_view::npos) return Resolved();
  OUTFEED_ASSIGN_OR_RETURN(Resolved resolved, Resolve(name));
  if (resolved.number == 0 || resolved.run_id.empty()) return Resolved();
  const absl::StatusOr<Lineage> lineage = ReadLineage(resolved.run_id);
  if (absl::IsNotFound(lineage.status())) return Resolved();
  OUTFEED_RETURN_IF_ERROR(lineage.status());
  const bool exists = or_resumed ? lineage->HasAttempt(resolved.number)
                                 : lineage->Numbered(resolved.number).has_value();
  return exists ? resolved : Resolved();
}

absl::StatusOr<std::string> Catalog::IdOf(std::string_view name) {
  OUTFEED_ASSIGN_OR_RETURN(Resolved resolved, Resolve(name));
  if (resolved.number != 0) {
    OUTFEED_ASSIGN_OR_RETURN(resolved, ResolveEarlier(name));
  }
  if (resolved.run_id.empty()) return UnknownRun(name);
  return std::move(resolved.run_id);
}

absl::StatusOr<std::pair<Lineage, RunView>> Catalog::Find(std::string_view name) {
  OUTFEED_ASSIGN_OR_RETURN(const Resolved resolved, Resolve(name));
  if (resolved.run_id.empty()) return UnknownRun(name);
  OUTFEED_ASSIGN_OR_RETURN(Lineage lineage, ReadLineage(resolved.run_id));
  std::optional<RunView> run =
      resolved.number == 0 ? lineage.Run(0) : lineage.Numbered(resolved.number);
  if (!run.has_value()) return UnknownRun(name);
  return std::pair(std::move(lineage), *std::move(run));
}

absl::StatusOr<RunView> Catalog::View(std::string_view name, std::string_view attempt_id) {
  OUTFEED_ASSIGN_OR_RETURN(auto found, Find(name));
  auto& [lineage, run] = found;
  if (attempt_id.empty() || std::ranges::count(run.attempts, attempt_id, &AttemptInfo::id) > 0) {
    return std::move(run);
  }
  if (std::optional<RunView> other = lineage.Showing(attempt_id)) return *std::move(other);
  return absl::NotFoundError(absl::StrCat("the run ", Quoted(name), " has no attempt ",
                                          Quoted(attempt_id),
                                          "; `outfeed show` lists its attempts"));
}

absl::StatusOr<Lineage> Catalog::ReadLineage(std::string_view run_id) {
  OUTFEED_ASSIGN_OR_RETURN(RunRecord run, ReadRunRecord(store_, run_id));
  if (run.name().empty() || run.deleted_us() != 0) return UnknownRun(run.name());
  OUTFEED_ASSIGN_OR_RETURN(std::vector<WriterRecord> writers, ReadWriters(store_, run_id));
  return Lineage(std::string(run_id), std::move(run), std::move(writers), Now());
}

absl::StatusOr<RunView> Catalog::ViewById(std::string_view run_id) {
  OUTFEED_ASSIGN_OR_RETURN(const Lineage lineage, ReadLineage(run_id));
  return lineage.Run(0);
}

absl::StatusOr<std::vector<Catalog::Entry>> Catalog::List(std::string_view prefix,
                                                          std::string_view after, size_t limit) {
  KeyRange range = KeyRange::WithPrefix(NameKey(prefix));
  range.begin = std::min(std::max(range.begin, NameKey(after) + '\0'), range.end);
  std::vector<Entry> entries;
  absl::Status parsed;
  OUTFEED_RETURN_IF_ERROR(store_.Scan(
      kCatalogPartition, {&range, 1}, [&](std::string_view key, std::string_view value) {
        const absl::StatusOr<NameRecord> held = ParseRecord<NameRecord>(value);
        parsed = held.status();
        if (held.ok() && !held->run_id().empty()) {
          entries.push_back({std::string(key.substr(1)), held->run_id()});
        }
        return parsed.ok() && entries.size() < limit;
      }));
  OUTFEED_RETURN_IF_ERROR(parsed);
  return entries;
}

absl::Status Catalog::SetStop(const RunView& run, const std::optional<std::string>& reason) {
  std::vector<std::string_view> ids;
  if (run.number == 0) ids.emplace_back();
  // One of the last reopenings may be a launch that has yet to log.
  const size_t reopenings = reason.has_value() ? kReopeningsStopped : run.reopening_ids.size();
  for (const std::string& id :
       run.reopening_ids | std::views::reverse | std::views::take(reopenings)) {
    ids.emplace_back(id);
  }
  for (const AttemptInfo& attempt : run.attempts | std::views::reverse) {
    ids.emplace_back(attempt.id);
    if (reason.has_value() && attempt.supersedes) break;
  }
  return UpdateRun(store_, run.id, [&](RunRecord& record) {
    for (const std::string_view id : ids) {
      reason.has_value() ? StopByHand(id, *reason, record) : ClearStops(id, record);
    }
    if (reason.has_value() || !record.has_stop()) return;
    record.clear_stop();
    record.set_stops_cleared(record.stops_cleared() + 1);
  });
}

absl::StatusOr<std::optional<v1::Stop>> Catalog::InheritStop(const Lineage& lineage,
                                                             std::string_view attempt_id) {
  if (!HasStopByHand(lineage.record())) return std::nullopt;
  const std::optional<RunView> run = lineage.Showing(attempt_id);
  if (!run.has_value() || run->LatestAttemptId() != attempt_id ||
      !run->attempts.back().supersedes) {
    return std::nullopt;
  }
  std::optional<v1::Stop> stop;
  OUTFEED_RETURN_IF_ERROR(UpdateRun(store_, run->id, [&](RunRecord& record) {
    stop = StopByHandOf(record, *run);
    if (stop.has_value()) {
      StopByHand(attempt_id, stop->reason(), record);
    } else if (run->number == 0) {
      ClearStops("", record);  // From now on, side jobs are this run's.
    }
  }));
  return stop;
}

// Each write leaves the run reachable. After a crash between them it answers to both names, and
// renaming again finishes the job. Of renames that race on several servers, the last to write the
// run's own record wins.
absl::Status Catalog::Rename(std::string_view name, std::string_view new_name) {
  OUTFEED_RETURN_IF_ERROR(CheckRunName(new_name));
  absl::MutexLock lock(rename_mutex_);
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, IdOf(name));
  OUTFEED_ASSIGN_OR_RETURN(const Resolved earlier, ResolveEarlier(name));
  if (earlier.number != 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        Quoted(name), " is an earlier run of its name, and is renamed with the latest; rename ",
        Quoted(name.substr(0, name.rfind('~')))));
  }
  OUTFEED_ASSIGN_OR_RETURN(const Resolved shadowed, ResolveEarlier(new_name));
  if (shadowed.number != 0) return NameTaken(new_name);
  OUTFEED_RETURN_IF_ERROR(Holder(new_name).status());
  OUTFEED_RETURN_IF_ERROR(Claim(new_name, run_id));
  std::string replaced;
  OUTFEED_RETURN_IF_ERROR(UpdateRun(store_, run_id, [&](RunRecord& run) {
    replaced = std::exchange(*run.mutable_name(), new_name);
  }));
  // Again, since a rename away from the new name may have released it meanwhile.
  if (absl::Status claimed = Claim(new_name, run_id); !claimed.ok()) {
    if (!absl::IsAlreadyExists(claimed)) return claimed;
    OUTFEED_RETURN_IF_ERROR(UpdateRun(store_, run_id, [&](RunRecord& run) {
      if (run.name() == new_name) run.set_name(replaced);
    }));
    OUTFEED_RETURN_IF_ERROR(Claim(replaced, run_id));
    return claimed;
  }
  for (const std::string_view held : {name, std::string_view(replaced), new_name}) {
    OUTFEED_RETURN_IF_ERROR(Release(held, run_id, Now()));
  }
  return absl::OkStatus();
}

}  // namespace outfeed
