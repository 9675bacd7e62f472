#include "server/runs/import_cuts.h"

#include <algorithm>
#include <array>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/runs/deletions.h"
#include "server/runs/roster.h"
#include "server/store/layout.h"
#include "server/store/record.h"

namespace outfeed {

absl::Status AddImportCuts(Store& store, const RunView& run, std::string_view import_id,
                           storage::ImportCuts cuts) {
  const auto own = std::ranges::find(run.writers, import_id, &WriterInfo::import_id);
  if (import_id.empty() || own == run.writers.end()) {
    return absl::NotFoundError(absl::StrCat("the run ", Quoted(run.name),
                                            " has no writer of the import ", Quoted(import_id)));
  }
  for (const WriterInfo& writer : run.writers) {
    if (writer.import_id != import_id && writer.Imports(own->log_ids)) {
      cuts.add_slots(SlotNumber(writer.slot));
    }
  }
  std::ranges::sort(*cuts.mutable_slots());
  std::string bytes = cuts.SerializeAsString();
  std::string key = Key(kImportCutsTag, own->slot.shard, own->slot.index,
                        static_cast<uint32_t>(absl::ComputeCrc32c(bytes)));
  return store.Insert(
      std::array{Store::Entry{RunPartition(run.id), std::move(key), std::move(bytes)}});
}

absl::StatusOr<ImportCuts> ImportCuts::Read(Store& store, const RunView& run, int kind) {
  ImportCuts all;
  const auto imports = [](const WriterInfo& writer) { return !writer.import_id.empty(); };
  if (std::ranges::count_if(run.writers, imports) < 2) return all;
  OUTFEED_RETURN_IF_ERROR(ScanRecords<storage::ImportCuts>(
      store, RunPartition(run.id), KeyRange::WithPrefix(Key(kImportCutsTag)),
      [&](std::string_view key, const storage::ImportCuts& record) {
        if (run.WriterAt(SlotOfKey(key)) == nullptr) return;
        for (const storage::ImportCuts::Cut& cut : record.cuts()) {
          if (cut.kind() != kind) continue;
          all.by_name_[cut.name()].push_back({all.slots_.size(), cut.rank(), cut.first_step()});
        }
        all.slots_.emplace_back(record.slots().begin(), record.slots().end());
      }));
  return all;
}

std::optional<int64_t> ImportCuts::From(std::string_view name, const WriterInfo& writer) const {
  std::optional<int64_t> step;
  const auto cuts = by_name_.find(name);
  if (cuts == by_name_.end()) return step;
  for (const Cut& cut : cuts->second) {
    if (cut.rank == writer.rank &&
        std::ranges::binary_search(slots_[cut.writers], SlotNumber(writer.slot))) {
      step = std::min(cut.first_step, step.value_or(cut.first_step));
    }
  }
  return step;
}

}  // namespace outfeed
