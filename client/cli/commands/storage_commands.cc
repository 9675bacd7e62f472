#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/commands/commands.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "formats/backup/backup_folder.h"
#include "formats/text/quote.h"
#include "outfeed/v1/storage.pb.h"

namespace outfeed::cli {
namespace {

std::string SizeText(uint64_t bytes) {
  if (bytes < 1000) return absl::StrCat(bytes, " B");
  double size = bytes / 1000.0;
  const char* unit = "kMGTPE";
  for (; size >= 999.95; ++unit) size /= 1000;
  return absl::StrFormat("%.1f %cB", size, *unit);
}

Cell Size(uint64_t bytes) { return Cell::Of(SizeText(bytes), bytes); }

std::string Runs(uint64_t count) { return absl::StrCat(count, count == 1 ? " run" : " runs"); }

class StorageCommand : public Command {
  Usage Describe() override {
    return {
        .name = "storage",
        .summary = "Show the largest runs, and the room that is left",
        .parameters = {Option("-n,--top", "N", "How many runs to list (default 20)",
                              Into(top_, 1, 1000))},
        .examples = {"outfeed storage", "outfeed storage --top 100 --json"},
    };
  }

  absl::Status Execute(const Context& context) override {
    v1::GetStorageRequest request;
    request.set_max_runs(top_);
    v1::GetStorageResponse storage;
    OUTFEED_RETURN_IF_ERROR(
        context.client.Call("/outfeed.v1.StorageService/GetStorage", request, storage));
    Table table({{"run", "Run"},
                 {"bytes", "Size"},
                 {"raw_tensor_bytes", "Raw tensors"},
                 {"updated_time_ms", "Updated"},
                 {"damage", ""}},
                context.json);
    for (const v1::RunStorage& run : storage.runs()) {
      if (run.damage().empty()) {
        table.Add({run.run(), Size(run.bytes()), Size(run.raw_tensor_bytes()),
                   Cell::Time(run.updated_time_ms()), Cell()});
      } else {
        table.Add({run.run(), Cell(), Cell(), Cell(), run.damage()});
        PrintNotice(absl::StrCat("the size of ", run.run(), " is not known: ", run.damage()));
      }
    }
    if (context.json) {
      PrintLine(
          Json::Object({{"runs", table.ToJson()},
                        {"run_count", storage.run_count()},
                        {"run_bytes", storage.run_bytes()},
                        {"deleted_bytes", storage.deleted_bytes()},
                        {"file_bytes", storage.has_file_bytes() ? storage.file_bytes() : Json()},
                        {"free_bytes", storage.has_free_bytes() ? storage.free_bytes() : Json()},
                        {"refusal", storage.refusal().empty() ? Json() : storage.refusal()}})
              .text());
      return absl::OkStatus();
    }
    if (!table.empty()) {
      table.Finish();
      PrintLine();
    }
    std::string total =
        absl::StrCat(SizeText(storage.run_bytes()), " in ", Runs(storage.run_count()));
    if (storage.deleted_bytes() > 0) {
      absl::StrAppend(&total, ", and ", SizeText(storage.deleted_bytes()), " in deleted ones");
    }
    if (storage.has_file_bytes()) {
      absl::StrAppend(&total, ". The store's files take ", SizeText(storage.file_bytes()), ", and ",
                      SizeText(storage.free_bytes()), " are free");
    }
    PrintLine(total + ".");
    if (!storage.refusal().empty())
      PrintLine("Batches are refused: " + Printable(storage.refusal()));
    return absl::OkStatus();
  }

  uint32_t top_ = 20;
};

class BackupCommand : public Command {
  Usage Describe() override {
    return {
        .name = "backup",
        .summary = "Copy the whole store into a new folder, while logging goes on",
        .parameters = {Argument("DIR", "On this machine: absent, or empty", IntoPath(folder_))},
        .notes =
            "It holds all that was acknowledged before it began, and is checked once written.\n"
            "`outfeed-server restore DIR --data NEW_DIR` makes a data folder of it.",
        .examples = {"outfeed backup /backups/outfeed-monday"},
    };
  }

  absl::Status Execute(const Context& context) override {
    BackupWriter writer(folder_);
    OUTFEED_RETURN_IF_ERROR(writer.Open());
    v1::StartBackupResponse started;
    OUTFEED_RETURN_IF_ERROR(context.client.Call("/outfeed.v1.StorageService/StartBackup",
                                                v1::StartBackupRequest(), started));
    v1::ContinueBackupResponse page;
    page.set_next_page_token(started.page_token());
    while (!page.next_page_token().empty()) {
      OUTFEED_RETURN_IF_ERROR(TurnPage(context.client, page));
      OUTFEED_RETURN_IF_ERROR(writer.Append(page.data()));
    }
    const v1::BackupSummary& summary = page.summary();
    OUTFEED_RETURN_IF_ERROR(writer.Finish(summary));
    PrintLine(context.json ? Json::Object({{"folder", folder_},
                                           {"run_count", summary.run_count()},
                                           {"bytes", summary.bytes()},
                                           {"time_ms", summary.time_ms()}})
                                 .text()
                           : absl::StrCat("Backed up ", Runs(summary.run_count()), " (",
                                          SizeText(summary.bytes()), ") to ", Printable(folder_)));
    return absl::OkStatus();
  }

  // A long backup should outlast a dropped connection or a busy moment.
  static absl::Status TurnPage(const Client& client, v1::ContinueBackupResponse& page) {
    v1::ContinueBackupRequest request;
    request.set_page_token(page.next_page_token());
    for (int tries_left = 10;; absl::SleepFor(absl::Seconds(1))) {
      absl::Status status = client.Call("/outfeed.v1.StorageService/ContinueBackup", request, page);
      const bool passing = absl::IsUnavailable(status) || absl::IsResourceExhausted(status);
      if (!passing || --tries_left == 0) return status;
    }
  }

  std::string folder_;
};

}  // namespace

std::unique_ptr<Command> MakeStorageCommand() { return std::make_unique<StorageCommand>(); }
std::unique_ptr<Command> MakeBackupCommand() { return std::make_unique<BackupCommand>(); }

}  // namespace outfeed::cli
