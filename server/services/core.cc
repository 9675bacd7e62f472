#include "server/services/core.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "server/admin/retention/retention.h"
#include "server/ingest/ingest_session.h"
#include "server/services/services.h"

namespace outfeed {
namespace {

constexpr size_t kMiB = 1 << 20;
constexpr absl::Duration kDrainTime = absl::Seconds(3);

int UsableCores() {
  cpu_set_t usable;
  return sched_getaffinity(0, sizeof(usable), &usable) == 0 ? CPU_COUNT(&usable) : 1;
}

WorkPool::Options DecodePoolOptions(int cores) {
  return {"decode", cores, 256 * kMiB, /*niceness=*/10};
}

std::unique_ptr<BackupSource> BackupsOf(const Catalog& catalog) {
  auto* embedded = dynamic_cast<EmbeddedStore*>(&catalog.store());
  return embedded == nullptr ? nullptr : std::make_unique<BackupSource>(*embedded, catalog.clock());
}

class DecodeOnlyCore : public Core {
 public:
  explicit DecodeOnlyCore(ctc::DecodeService decoder) : decoder_(std::move(decoder)) {
    AddDecodeMethods(decoder_, pool_, methods_);
  }

  const MethodTable& methods() const override { return methods_; }
  metrics::RunExposition ExposeRuns() override { return nullptr; }
  void Reconfigure(const CoreOptions& options) override { decoder_.Set(options.decoder); }
  void EndLongCalls() override {}

 private:
  Reloadable<ctc::DecodeService> decoder_;
  WorkPool pool_{DecodePoolOptions(UsableCores())};
  MethodTable methods_;
};

class RunningCore : public Core {
 public:
  RunningCore(Store& store, Clock clock, const CoreOptions& options, int cores)
      : decoder_(options.decoder),
        run_series_(options.metrics),
        catalog_(store, std::move(clock)),
        blobs_(store, 32 * kMiB),
        sealer_(blobs_, std::max(2, cores / 4)),
        retention_(std::make_unique<Retention>(options.retention, catalog_, survey_, deleted_)),
        decode_pool_(DecodePoolOptions(cores)),
        evaluator_(store, decoder_, decode_pool_),
        series_limit_(store, options.max_series_per_run),
        watch_(store, catalog_.clock()),
        watchdog_(Watchdog::Create({catalog_, blobs_, areas_}, options.watchdog,
                                   [this](const std::string& run_id) { watch_.Refresh(run_id); })),
        writer_pool_({"writers", 16}),
        committer_(store, 8 * kMiB),
        batch_pool_({"batches", cores + 2}),
        write_pool_({"write", 16, 128 * kMiB}),
        query_pool_({"query", cores + 2, 64 * kMiB, /*niceness=*/5}),
        tail_pool_({"tail", 32, 64 * kMiB, /*niceness=*/5}) {
    for (const auto add : {AddIngestMethods, AddRunMethods, AddTransferMethods, AddQueryMethods,
                           AddWatchdogMethods, AddStorageMethods}) {
      add(parts_, methods_);
    }
    AddDecodeMethods(decoder_, decode_pool_, methods_);
  }

  // A stream's last message goes from a pool to the committer, and perhaps on to the writer pool.
  ~RunningCore() override {
    batch_pool_.WaitUntilIdle();
    writer_pool_.WaitUntilIdle();
    committer_.WaitUntilIdle();
    writer_pool_.WaitUntilIdle();
    watch_.StopPolling();
    sealer_.Drain(kDrainTime);
  }

  absl::Status Resume() {
    OUTFEED_RETURN_IF_ERROR(sealer_.scheduler().Resume());
    retention_->Start();
    OUTFEED_RETURN_IF_ERROR(watchdog_->Resume());
    return evaluator_.Resume();
  }

  const MethodTable& methods() const override { return methods_; }

  metrics::RunExposition ExposeRuns() override {
    return metrics::ExposeRuns(parts_, [this] { return watch_.WatchedRuns(); }, run_series_);
  }

  void Reconfigure(const CoreOptions& options) override {
    decoder_.Set(options.decoder);
    run_series_.Set(options.metrics);
    series_limit_.set_max_names(options.max_series_per_run);
    watchdog_->Reconfigure(options.watchdog);
    retention_.reset();
    retention_ = std::make_unique<Retention>(options.retention, catalog_, survey_, deleted_);
    retention_->Start();
  }

  void EndLongCalls() override {
    closing_ = true;
    watch_.EvictAll();
  }

 private:
  std::atomic<bool> closing_ = false;
  Reloadable<ctc::DecodeService> decoder_;
  Reloadable<metrics::RunSeriesOptions> run_series_;
  Catalog catalog_;
  BlobCache blobs_;
  AucCache areas_;
  Sealer sealer_;
  RunSurvey survey_{catalog_};
  DeletedRuns deleted_{catalog_, sealer_};
  std::unique_ptr<Retention> retention_;
  std::unique_ptr<BackupSource> backups_ = BackupsOf(catalog_);
  WorkPool decode_pool_;
  Evaluator evaluator_;
  SeriesLimit series_limit_;
  RunWatch watch_;
  std::unique_ptr<Watchdog> watchdog_;
  WorkPool writer_pool_;
  Committer committer_;
  WorkPool batch_pool_;
  WorkPool write_pool_;
  WorkPool query_pool_;
  WorkPool tail_pool_;
  StreamParts streams_ = {{catalog_, sealer_, evaluator_, series_limit_, *watchdog_},
                          committer_,
                          watch_,
                          batch_pool_,
                          writer_pool_};
  const ServiceParts parts_ = {{catalog_, blobs_, areas_},
                               streams_,
                               deleted_,
                               *watchdog_,
                               survey_,
                               backups_.get(),
                               query_pool_,
                               write_pool_,
                               tail_pool_,
                               closing_};
  MethodTable methods_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Core>> Core::Start(Store& store, Clock clock,
                                                  const CoreOptions& options) {
  OUTFEED_RETURN_IF_ERROR(RaiseFormat(store));
  auto core = std::make_unique<RunningCore>(store, std::move(clock), options, UsableCores());
  OUTFEED_RETURN_IF_ERROR(core->Resume());
  return core;
}

absl::StatusOr<std::unique_ptr<Core>> Core::StartDecodeOnly(ctc::DecodeService decoder) {
  return std::make_unique<DecodeOnlyCore>(std::move(decoder));
}

}  // namespace outfeed
