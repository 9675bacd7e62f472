#include "server/runs/catalog.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/runs/hello.h"
#include "server/runs/roster.h"
#include "server/runs/user_text.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

using storage::NameRecord;
using storage::RunRecord;

constexpr size_t kRunIdBytes = 16;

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
  // Clients discard their spool when they see how this begins. ingest.proto promises it.
  return absl::FailedPreconditionError(
      absl::StrCat("run deleted: ", Quoted(name),
                   " was deleted after this writer started, so its data is refused"));
}

absl::StatusOr<RunRecord> ReadRunRecord(Store& store, std::string_view run_id) {
  OUTFEED_ASSIGN_OR_RETURN(auto stored,
                           GetRecord<RunRecord>(store, RunPartition(run_id), Key(kRunTag)));
  return std::move(stored.record);
}

absl::StatusOr<Enrolment> Catalog::Enrol(const v1::Hello& hello, absl::Time received,
                                         const Admission& admit) {
  OUTFEED_ASSIGN_OR_RETURN(const Introduction introduction, ReadHello(hello, received));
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
  // An id that this store has never seen came from another; the name is then all there is.
  if (run.name().empty()) {
    OUTFEED_ASSIGN_OR_RETURN(enrolment.run_id, FindOrCreate(name, introduction.started_by));
    OUTFEED_ASSIGN_OR_RETURN(run, ReadRunRecord(store_, enrolment.run_id));
  }
  if (admit != nullptr) OUTFEED_RETURN_IF_ERROR(admit(run.name()));
  if (run.deleted_us() != 0) return DeletedRunError(name);
  if (introduction.parent.has_value()) {
    OUTFEED_RETURN_IF_ERROR(TakeSeat(store_, enrolment.run_id, *introduction.parent).status());
  }
  OUTFEED_ASSIGN_OR_RETURN(enrolment.seat, TakeSeat(store_, enrolment.run_id, introduction.member));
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
  if (run.deleted_us() == 0) return run_id;
  OUTFEED_RETURN_IF_ERROR(Release(name, run_id, absl::FromUnixMicros(run.deleted_us())));
  return "";
}

absl::Status Catalog::Claim(std::string_view name, std::string_view run_id) {
  return UpdateRecord<NameRecord>(store_, kCatalogPartition, NameKey(name), [&](NameRecord& held) {
    if (!held.run_id().empty() && held.run_id() != run_id) {
      return absl::AlreadyExistsError(
          absl::StrCat("another run is named ", Quoted(name), "; rename or delete that one first"));
    }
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
    if (run.deleted_us() == 0 && run.name() == name) return absl::OkStatus();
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
  RunView run{.id = enrolment.run_id};
  // Large jobs have launch ids, and so are spared that each rank reads every other's record.
  OUTFEED_RETURN_IF_ERROR(writer.launch_id().empty() ? ReadRosters(store_, run)
                                                     : ReadRostersNear(store_, writer.rank(), run));
  const WriterInfo* seated = run.WriterAt(enrolment.seat);
  // The run is probably being deleted, which the writer's next try will find.
  if (seated == nullptr) return absl::UnavailableError("the writer's record is gone; try again");
  return run.AttemptIdOf(*seated);
}

absl::StatusOr<std::string> Catalog::IdOf(std::string_view name) {
  OUTFEED_ASSIGN_OR_RETURN(std::string run_id, Holder(name));
  if (run_id.empty()) return UnknownRun(name);
  return run_id;
}

absl::StatusOr<RunView> Catalog::View(std::string_view name) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, IdOf(name));
  return ViewById(run_id);
}

absl::StatusOr<RunView> Catalog::ViewById(std::string_view run_id) {
  OUTFEED_ASSIGN_OR_RETURN(const RunRecord run, ReadRunRecord(store_, run_id));
  if (run.name().empty() || run.deleted_us() != 0) return UnknownRun(run.name());
  RunView view{.id = std::string(run_id),
               .name = run.name(),
               .created = absl::FromUnixMicros(run.created_us())};
  if (run.has_stop()) view.stop_reason = run.stop().reason();
  OUTFEED_RETURN_IF_ERROR(ReadRosters(store_, view));
  if (!run.has_stop() && run.has_rule_stop() && !view.attempts.empty() &&
      view.attempts.back().id == run.rule_stop_attempt_id()) {
    view.stop_reason = run.rule_stop().reason();
  }
  return view;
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

absl::Status Catalog::SetStop(std::string_view run_id, const std::optional<std::string>& reason) {
  return UpdateRun(store_, run_id, [&](RunRecord& run) {
    run.clear_stop();
    reason.has_value() ? run.mutable_stop()->set_reason(*reason) : run.clear_rule_stop();
  });
}

// Each write leaves the run reachable. After a crash between them it answers to both names, and
// renaming again finishes the job. Of renames that race on several servers, the last to write the
// run's own record wins.
absl::Status Catalog::Rename(std::string_view name, std::string_view new_name) {
  OUTFEED_RETURN_IF_ERROR(CheckRunName(new_name));
  absl::MutexLock lock(rename_mutex_);
  OUTFEED_ASSIGN_OR_RETURN(const std::string run_id, IdOf(name));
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

absl::Status Catalog::MarkDeleted(std::string_view run_id) {
  std::string name;
  OUTFEED_RETURN_IF_ERROR(UpdateRun(store_, run_id, [&](RunRecord& run) {
    name = run.name();
    run.clear_stop();
    run.clear_rule_stop();
    run.clear_rules();
    run.set_deleted_us(absl::ToUnixMicros(Now()));
  }));
  return Holder(name).status();
}

}  // namespace outfeed
