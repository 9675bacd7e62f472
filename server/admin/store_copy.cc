#include "server/admin/store_copy.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "formats/text/quote.h"
#include "server/base/log.h"
#include "server/runs/copy_holds.h"
#include "server/runs/records.pb.h"
#include "server/store/engines.h"
#include "server/store/layout.h"
#include "server/store/record.h"
#include "server/store/rocksdb/rocksdb_store.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kCopyPageBytes = 16 << 20;
constexpr size_t kPageEntries = 4096;
constexpr absl::Duration kProgressInterval = absl::Seconds(10);

// All that the source has in one range of one partition. A partition's pages cover every key.
struct Page {
  std::string partition;
  KeyRange range = KeyRange::All();
  std::vector<Store::Entry> entries;
  size_t bytes = 0;

  bool of_catalog() const { return partition == kCatalogPartition; }
};

absl::Status ForEachPage(EmbeddedStore::Snapshot& source, std::string_view doing,
                         absl::FunctionRef<absl::Status(Page&)> visit) {
  Page page;
  absl::Status status;
  uint64_t bytes_done = 0;
  absl::Time next_report = absl::Now() + kProgressInterval;
  const auto add = [&](std::string_view partition, std::string_view key, std::string_view value) {
    if (partition != page.partition || page.bytes >= kCopyPageBytes ||
        page.entries.size() == kPageEntries) {
      Page next{std::string(partition)};
      if (partition == page.partition) page.range.end = next.range.begin = key;
      if (!page.entries.empty()) status = visit(page);
      bytes_done += std::exchange(page, std::move(next)).bytes;
      if (absl::Now() >= next_report) {
        LogInfo(absl::StrFormat("%s: %d MiB so far", doing, bytes_done >> 20));
        next_report = absl::Now() + kProgressInterval;
      }
    }
    // Each store has its own format version, and the target's is raised to this server's.
    if (page.of_catalog() && key == Key(kFormatTag)) return status.ok();
    page.entries.push_back({page.partition, std::string(key), std::string(value)});
    page.bytes += key.size() + value.size();
    return status.ok();
  };
  OUTFEED_RETURN_IF_ERROR(source.Scan("", add));
  OUTFEED_RETURN_IF_ERROR(status);
  return page.entries.empty() ? absl::OkStatus() : visit(page);
}

struct Comparison {
  // Keys whose value in the target is another, or that only the target has.
  std::vector<std::string> differing;
  size_t same = 0;
  bool has_other_runs = false;
};

absl::StatusOr<Comparison> Compare(const Page& page, Store& target) {
  Comparison result;
  OUTFEED_RETURN_IF_ERROR(target.Scan(
      page.partition, {&page.range, 1}, [&](std::string_view key, std::string_view value) {
        const auto entry = std::ranges::lower_bound(page.entries, key, {}, &Store::Entry::key);
        const bool in_source = entry != page.entries.end() && entry->key == key;
        if (in_source && entry->value == value) {
          ++result.same;
        } else if (in_source || !page.of_catalog()) {
          result.differing.emplace_back(key);
        } else {
          result.has_other_runs |= key.starts_with(kNameTag);
        }
        return page.of_catalog() || result.differing.empty();
      }));
  return result;
}

absl::Status Conflict(const Page& page, std::string_view key) {
  if (page.of_catalog() && key.starts_with(kNameTag)) {
    return absl::AlreadyExistsError(
        absl::StrCat("both stores have, or have had, a run named ", Quoted(key.substr(1)),
                     ", so nothing was copied; copy into an empty database"));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the database holds another state of ", page.partition, " (key ", absl::BytesToHexString(key),
      "), so nothing was copied. One of the stores has been used since an earlier copy; copy into "
      "an empty database"));
}

absl::Status Verify(const Page& page, Store& target, CopyReport& report) {
  OUTFEED_ASSIGN_OR_RETURN(const Comparison found, Compare(page, target));
  if (!found.differing.empty() || found.same != page.entries.size()) {
    return absl::DataLossError(absl::StrCat("the copy of ", page.partition,
                                            " is not the same as the original; is something else "
                                            "writing to it? The original is unchanged"));
  }
  for (const Store::Entry& entry : page.entries) {
    ++report.entries;
    report.bytes += entry.key.size() + entry.value.size();
  }
  return absl::OkStatus();
}

absl::Status CopyCatalogPage(Page& page, Store& target, CopyReport& report) {
  if (report.tokens_left_out) {
    std::erase_if(page.entries,
                  [](const auto& entry) { return entry.key.starts_with(kAccessTag); });
  }
  // A running server takes these away as soon as it sees them, so they cannot be read back.
  const auto markers = std::ranges::stable_partition(
      page.entries, [](const auto& entry) { return !entry.key.starts_with(kPendingTag); });
  OUTFEED_RETURN_IF_ERROR(target.Insert(page.entries));
  page.entries.erase(markers.begin(), markers.end());
  for (const Store::Entry& entry : page.entries) {
    if (!entry.key.starts_with(kNameTag)) continue;
    OUTFEED_ASSIGN_OR_RETURN(const auto name, ParseRecord<storage::NameRecord>(entry.value));
    report.runs += name.run_id().empty() ? 0 : 1;
  }
  return Verify(page, target, report);
}

absl::StatusOr<CopyReport> CopyHeldNames(EmbeddedStore::Snapshot& source, Store& target) {
  CopyReport report;
  // It is small, and goes last.
  std::vector<Page> catalog;
  std::optional<std::string> tokens;
  bool has_other_runs = false;
  OUTFEED_RETURN_IF_ERROR(ForEachPage(source, "comparing", [&](Page& page) {
    OUTFEED_ASSIGN_OR_RETURN(const Comparison found, Compare(page, target));
    for (const std::string& key : found.differing) {
      if (!page.of_catalog() || !key.starts_with(kAccessTag)) return Conflict(page, key);
    }
    if (!page.of_catalog()) return absl::OkStatus();
    has_other_runs |= found.has_other_runs;
    for (const Store::Entry& entry : page.entries) {
      if (entry.key == Key(kAccessTag)) tokens = entry.value;
    }
    catalog.push_back(page);
    return absl::OkStatus();
  }));
  // Tokens would lock out the jobs of a cluster that has had none.
  OUTFEED_ASSIGN_OR_RETURN(const auto theirs, target.Get(kCatalogPartition, Key(kAccessTag)));
  report.tokens_left_out =
      tokens.has_value() && tokens != theirs && (theirs.has_value() || has_other_runs);
  OUTFEED_RETURN_IF_ERROR(RaiseFormat(target));
  OUTFEED_RETURN_IF_ERROR(ForEachPage(source, "copying", [&](const Page& page) {
    return page.of_catalog() ? absl::OkStatus() : target.Insert(page.entries);
  }));
  OUTFEED_RETURN_IF_ERROR(ForEachPage(source, "verifying", [&](const Page& page) {
    return page.of_catalog() ? absl::OkStatus() : Verify(page, target, report);
  }));
  for (Page& page : catalog) OUTFEED_RETURN_IF_ERROR(CopyCatalogPage(page, target, report));
  return report;
}

}  // namespace

absl::StatusOr<CopyReport> CopyStore(EmbeddedStore::Snapshot& source, Store& target) {
  std::set<std::string> names;
  OUTFEED_RETURN_IF_ERROR(
      source.Scan("", [&](std::string_view partition, std::string_view key, auto) {
        if (partition != kCatalogPartition) return partition < kCatalogPartition;
        if (key.starts_with(kNameTag)) names.emplace(key.substr(1));
        return true;
      }));
  OUTFEED_RETURN_IF_ERROR(HoldNames(target, names));
  absl::StatusOr<CopyReport> report = CopyHeldNames(source, target);
  // Only a conflict, which copies nothing, is not mended by another try.
  if (report.ok() || absl::IsAlreadyExists(report.status()) ||
      absl::IsFailedPrecondition(report.status())) {
    OUTFEED_RETURN_IF_ERROR(ReleaseNames(target, names));
  }
  return report;
}

absl::StatusOr<std::string> CopyEmbeddedStore(const std::string& data_folder,
                                              const StoreUriOptions& target) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string uri, ReadStoreUri(target));
  if (uri.empty()) {
    return absl::InvalidArgumentError(
        "say where to copy to, with --store, --store-file or OUTFEED_STORE");
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string description, DescribeStore(uri));
  OUTFEED_ASSIGN_OR_RETURN(const auto source, OpenRocksDbStore(data_folder, {.read_only = true}));
  OUTFEED_RETURN_IF_ERROR(CheckFormat(*source));
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, source->TakeSnapshot());
  OUTFEED_ASSIGN_OR_RETURN(const auto store, OpenStore(uri));

  const absl::StatusOr<CopyReport> report = CopyStore(*snapshot, *store);
  if (absl::IsUnavailable(report.status())) {
    return absl::UnavailableError(
        absl::StrCat(report.status().message(), "; run this again to finish the copy"));
  }
  OUTFEED_RETURN_IF_ERROR(report.status());
  return absl::StrFormat(
      "Copied %d run%s to %s, and verified %d entries of %d bytes. %s is unchanged.%s",
      report->runs, report->runs == 1 ? "" : "s", description, report->entries, report->bytes,
      data_folder,
      report->tokens_left_out
          ? "\nThe database has tokens or runs of its own, so the folder's tokens were left out."
          : "");
}

}  // namespace outfeed
