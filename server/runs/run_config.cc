#include "server/runs/run_config.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/runs/config_json.h"
#include "server/runs/roster.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {
namespace {

using storage::ConfigEntry;
using storage::ConfigRecord;

constexpr size_t kMaxFaults = 10;
// More than the framing of an entry or a tag takes.
constexpr size_t kFramingBytes = 32;

// Adds to a config in time that is linear in what is added.
class Editor {
 public:
  explicit Editor(ConfigRecord& config)
      : config_(config), tags_(config.tags().begin(), config.tags().end()) {
    for (ConfigEntry& entry : *config.mutable_entries()) entries_[entry.key()] = &entry;
  }

  const ConfigEntry* Find(std::string_view key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second;
  }

  void Set(const ConfigEntry& entry) {
    ConfigEntry*& own = entries_[entry.key()];
    if (own == nullptr) own = config_.add_entries();
    if (own->json().empty() || own->updated_us() <= entry.updated_us()) *own = entry;
  }

  bool HasTag(const std::string& tag) const { return tags_.contains(tag); }
  void AddTag(const std::string& tag) {
    if (tags_.insert(tag).second) config_.add_tags(tag);
  }

 private:
  ConfigRecord& config_;
  absl::flat_hash_map<std::string, ConfigEntry*> entries_;
  absl::flat_hash_set<std::string> tags_;
};

// The smallest go in first, so that a huge value costs no other its place.
std::vector<bool> ChooseWhatFits(const std::vector<ConfigMember>& members, const Editor& editor,
                                 size_t& bytes) {
  std::vector<std::pair<size_t, size_t>> by_size;
  by_size.reserve(members.size());
  for (size_t i = 0; i < members.size(); ++i) {
    by_size.emplace_back(members[i].key.size() + members[i].json.size() + kFramingBytes, i);
  }
  std::ranges::sort(by_size);
  std::vector<bool> fits(members.size());
  absl::flat_hash_set<const ConfigEntry*> replaced;
  for (const auto& [size, i] : by_size) {
    const ConfigEntry* old = editor.Find(members[i].key);
    const size_t freed = old == nullptr || replaced.contains(old) ? 0 : old->ByteSizeLong();
    if (members[i].json.empty() || bytes + size > kMaxConfigBytes + freed) continue;
    fits[i] = true;
    replaced.insert(old);
    bytes = bytes + size - freed;
  }
  return fits;
}

std::vector<std::string> Apply(std::span<const TimedUpdate> updates,
                               std::span<const std::string> tags, ConfigRecord& config) {
  std::vector<std::string> faults;
  const auto leave_out = [&](std::string_view what, std::string_view name, bool too_deep) {
    if (faults.size() >= kMaxFaults) return;
    faults.push_back(
        absl::StrCat("the ", what, " ", Quoted(name), " was left out: ",
                     too_deep ? absl::StrCat("it is past the limit of ", kMaxConfigDepth, " levels")
                              : absl::StrCat("with it, the config and tags are past the limit of ",
                                             kMaxConfigBytes, " bytes")));
  };
  Editor editor(config);
  size_t bytes = config.ByteSizeLong();
  for (const std::string& tag : tags) {
    if (editor.HasTag(tag)) continue;
    if (bytes + tag.size() + kFramingBytes > kMaxConfigBytes) {
      leave_out("tag", tag, false);
      continue;
    }
    bytes += tag.size() + kFramingBytes;
    editor.AddTag(tag);
  }
  for (const TimedUpdate& update : updates) {
    const absl::StatusOr<std::vector<ConfigMember>> members = SplitConfig(update.json);
    if (!members.ok()) {
      if (faults.size() < kMaxFaults) faults.emplace_back(members.status().message());
      continue;
    }
    // An update that arrives late frees nothing.
    std::vector<ConfigMember> current;
    for (const ConfigMember& member : *members) {
      const ConfigEntry* old = editor.Find(member.key);
      if (old == nullptr || old->updated_us() <= absl::ToUnixMicros(update.time)) {
        current.push_back(member);
      }
    }
    const std::vector<bool> fits = ChooseWhatFits(current, editor, bytes);
    for (size_t i = 0; i < current.size(); ++i) {
      if (!fits[i]) {
        leave_out("config's key", current[i].key, current[i].json.empty());
        continue;
      }
      ConfigEntry entry;
      entry.set_key(std::move(current[i].key));
      entry.set_json(std::move(current[i].json));
      entry.set_updated_us(absl::ToUnixMicros(update.time));
      editor.Set(entry);
    }
  }
  return faults;
}

uint64_t DigestOf(const ConfigRecord& config) {
  std::string text = ConfigJson(config);
  for (const std::string& tag : config.tags()) PutSized(tag, text);
  return uint64_t{static_cast<uint32_t>(absl::ComputeCrc32c(text))} << 32 | text.size();
}

// What a side job sets is meant for the run, and so is what a reopening sets that does nothing
// else. But the config of an evaluation script, or of an attempt that never trained, did not make
// the curves.
bool Overrides(const RunView& run, const WriterInfo& writer) {
  if (writer.kind == WriterInfo::Kind::kSideJob) return true;
  if (writer.kind != WriterInfo::Kind::kReopening) return run.attempts[writer.attempt].supersedes;
  const storage::WriterStatus& status = *writer.status;
  return status.activity().series().empty() && status.has_end() &&
         status.end().outcome() == v1::OUTCOME_FINISHED;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> UpdateConfig(Store& store, const Enrolment& writer,
                                                      std::span<const TimedUpdate> updates,
                                                      std::span<const std::string> tags,
                                                      storage::Activity& activity) {
  std::vector<std::string> faults;
  OUTFEED_RETURN_IF_ERROR(
      UpdateRecord<ConfigRecord>(store, RunPartition(writer.run_id),
                                 SlotKey(kWriterConfigTag, writer.slot), [&](ConfigRecord& config) {
                                   faults = Apply(updates, tags, config);
                                   activity.set_config_digest(DigestOf(config));
                                   activity.set_gave_config(!config.entries().empty());
                                   return absl::OkStatus();
                                 }));
  return faults;
}

absl::StatusOr<RunConfigs> ReadConfigs(Store& store, const RunView& run) {
  const std::string partition = RunPartition(run.id);
  RunConfigs configs{.attempts = std::vector<ConfigRecord>(run.attempts.size())};
  // Format 1 kept one config for all. It is true of the last attempt that wrote to it.
  const WriterInfo* sharer = nullptr;
  size_t last_to_give = 0;
  for (const WriterInfo& writer : run.writers) {
    const bool in_attempt = writer.attempt != WriterInfo::kNoAttempt;
    if (!writer.tracked && (sharer == nullptr || in_attempt)) sharer = &writer;
    if (in_attempt && writer.status->activity().gave_config()) last_to_give = writer.attempt;
  }
  if (sharer != nullptr) {
    OUTFEED_ASSIGN_OR_RETURN(auto shared,
                             GetRecord<ConfigRecord>(store, partition, Key(kConfigTag)));
    configs.run = std::move(shared.record);
    if (sharer->attempt != WriterInfo::kNoAttempt) configs.attempts[sharer->attempt] = configs.run;
  }

  Editor whole(configs.run);
  ConfigRecord additions;
  std::set<std::tuple<size_t, uint64_t>> seen;
  for (const WriterInfo& writer : run.writers) {
    const uint64_t digest = writer.status->activity().config_digest();
    const bool in_attempt = writer.attempt != WriterInfo::kNoAttempt;
    // A writer that takes another's place sends its config again.
    if (!in_attempt && writer.status->end().outcome() == v1::OUTCOME_REPLACED) continue;
    // The ranks of a large job mostly give the same.
    if (digest == 0 || (in_attempt && !seen.emplace(writer.attempt, digest).second)) continue;
    OUTFEED_ASSIGN_OR_RETURN(
        const auto own,
        GetRecord<ConfigRecord>(store, partition, SlotKey(kWriterConfigTag, writer.slot)));
    if (in_attempt) MergeConfig(own.record, configs.attempts[writer.attempt]);
    for (const std::string& tag : own.record.tags()) whole.AddTag(tag);
    if (Overrides(run, writer)) {
      for (const ConfigEntry& entry : own.record.entries()) whole.Set(entry);
    } else if (writer.attempt >= last_to_give) {
      MergeConfig(own.record, additions);
    }
  }
  for (const ConfigEntry& entry : additions.entries()) {
    if (whole.Find(entry.key()) == nullptr) whole.Set(entry);
  }
  return configs;
}

void MergeConfig(const ConfigRecord& from, ConfigRecord& into) {
  Editor editor(into);
  for (const ConfigEntry& entry : from.entries()) editor.Set(entry);
}

}  // namespace outfeed
