#ifndef OUTFEED_CLIENT_TRANSFER_IMPORT_H_
#define OUTFEED_CLIENT_TRANSFER_IMPORT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cpp/reading/client.h"
#include "formats/logs/import_report.h"
#include "formats/logs/log_reader.h"

namespace outfeed {

struct ImportOptions {
  std::string run;
  // A file, a pipe, a folder of event files, an MLflow run, or "-" for standard input.
  std::string path;
  // With `growing`, the import follows the log until it is interrupted.
  logs::LogOptions log;
  // How long to retry a server that goes away. An import that follows never gives up.
  absl::Duration patience = absl::Seconds(30);
};

struct ImportResult {
  struct Counts {
    uint64_t points = 0;
    uint64_t tensors = 0;

    uint64_t total() const { return points + tensors; }
  };

  // Empty until the first point. The import keeps to this run, and so never brings a deleted one
  // back.
  std::string run_id;
  // By which it can be undone. Each time that it reads the log anew, it begins another part.
  std::string id;
  int parts = 0;
  std::string format;
  uint64_t series = 0;
  // What earlier imports took from the log, and the log no longer has.
  Counts superseded;
  // What the server has acknowledged.
  Counts added;
  // What the log has and the run had already.
  Counts held;
  // The log has hyperparameters.
  bool has_config = false;
  logs::ImportReport report;
  // Something has been sent, whether or not it arrived.
  bool began = false;
};

// Whoever runs an import. `interrupted` may be called from any thread, and the others are called
// from the import's own.
class ImportListener {
 public:
  enum class Stage { kChecking, kComparing, kImporting, kFollowing };

  virtual ~ImportListener() = default;

  // `share` is the part of the log that the pass has read.
  virtual void OnProgress(Stage stage, double share, const ImportResult& so_far) = 0;
  virtual void OnNotice(std::string_view message) = 0;
  // Undoing that part of the import brings them back.
  virtual void OnSuperseded(const ImportResult::Counts& stale, const std::string& part_id) = 0;
  virtual bool interrupted() const = 0;
};

// Adds to a run, as a side job, what a log has and the run lacks, and supersedes what the log has
// dropped since it was last imported. All of the log is checked before any of it is sent. It is
// safe to repeat, also after a failure, when `result` says how far it got. An interruption is
// CANCELLED, unless it finds a log that is followed fully imported.
absl::Status Import(const Client& client, const ImportOptions& options, ImportListener& listener,
                    ImportResult& result);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_TRANSFER_IMPORT_H_
