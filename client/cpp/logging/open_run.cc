#include "client/cpp/logging/open_run.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/logging/endings/exits.h"
#include "client/cpp/logging/forked_writer.h"
#include "client/cpp/logging/stop_notice.h"
#include "client/cpp/logging/streaming_writer.h"
#include "client/cpp/transport/connection.h"
#include "formats/text/utf8.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxMessageBytes = 4096;
// From the destruction of main's variables to the exit.
constexpr absl::Duration kTimeToExit = absl::Seconds(2);

// Not one that was forked, and so is likely to end in _exit, of which nothing can be learnt.
const pid_t kFirstProcess = getpid();

struct Registry {
  // Held across each fork.
  std::mutex mutex;
  std::vector<std::weak_ptr<OpenRun>> runs;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

std::vector<std::shared_ptr<OpenRun>> AllRuns() {
  std::vector<std::shared_ptr<OpenRun>> runs;
  const std::scoped_lock lock(TheRegistry().mutex);
  for (const std::weak_ptr<OpenRun>& entry : TheRegistry().runs) {
    if (std::shared_ptr<OpenRun> run = entry.lock()) runs.push_back(std::move(run));
  }
  return runs;
}

// In a forked process: the id of an ancestor's writer that would deliver for `settings`, or
// nothing.
std::string FindUploadingWriter(const WriterSettings& settings) {
  for (const std::shared_ptr<OpenRun>& run : AllRuns()) {
    const WriterSettings& other = run->writer().settings();
    if (!other.writer.parent_id().empty() && !run->writer().queue().closed() &&
        !run->is_released() && other.endpoint.server == settings.endpoint.server &&
        other.spool_root == settings.spool_root) {
      return other.writer.parent_id();
    }
  }
  return "";
}

// `failure_of` gives the failure of each. The runs share their waiting time, or an absent server
// would cost it once for each.
template <typename FailureOf>
void CloseAll(FailureOf failure_of, absl::Time latest = absl::InfiniteFuture()) {
  const absl::Time now = absl::Now();
  for (const std::shared_ptr<OpenRun>& run : AllRuns()) {
    run->Close(failure_of(*run), std::min(latest, now + run->ImplicitCloseTimeout()), now)
        .IgnoreError();
  }
}

void OnExit(int status) {
  CloseAll([status](const OpenRun& run) -> std::optional<std::string> {
    // A handler's exit(143) only passes the signal on.
    if (status == 0 || run.was_signalled()) return std::nullopt;
    return absl::StrCat("the process exited with status ", status);
  });
}

void OnTerminate(const std::string& why) {
  CloseAll([&why](const OpenRun& /*run*/) { return std::optional(why); });
}

void BeforeSignalHandler(absl::Time deadline) {
  for (const std::shared_ptr<OpenRun>& run : AllRuns()) run->writer().Persist(deadline);
}

void BeforeDeathBySignal(absl::Time deadline) {
  CloseAll([](const OpenRun& /*run*/) { return std::optional<std::string>(); }, deadline);
}

void CloseIfReleased(OpenRun& run) {
  if (!run.is_released()) return;
  run.Close(std::nullopt, absl::Now() + run.ImplicitCloseTimeout()).IgnoreError();
}

void Register(const std::shared_ptr<OpenRun>& run) {
  [[maybe_unused]] static const bool hooked = [] {
    const auto unlock = [] { TheRegistry().mutex.unlock(); };
    WatchExits({OnExit, OnTerminate});
    return pthread_atfork([] { TheRegistry().mutex.lock(); }, unlock, unlock) == 0;
  }();
  const std::scoped_lock lock(TheRegistry().mutex);
  std::erase_if(TheRegistry().runs, [](const auto& entry) { return entry.expired(); });
  TheRegistry().runs.push_back(run);
}

}  // namespace

absl::StatusOr<std::shared_ptr<OpenRun>> OpenRun::Create(WriterSettings settings) {
  for (const std::shared_ptr<OpenRun>& earlier : AllRuns()) CloseIfReleased(*earlier);
  std::shared_ptr<RunWriter> writer;
  if (Connection::IsPossible()) {
    WatchSignals({BeforeSignalHandler, BeforeDeathBySignal});
    OUTFEED_ASSIGN_OR_RETURN(writer, StreamingWriter::Start(std::move(settings)));
  } else {
    settings.writer.set_parent_id(FindUploadingWriter(settings));
    writer = std::make_shared<ForkedWriter>(std::move(settings), std::nullopt);
    if (writer->settings().writer.parent_id().empty()) {
      writer->warner().Once("forked",
                            "this process was forked from one that had used gRPC, so what it logs "
                            "waits in the spool for `outfeed sync`; open the Run before forking");
    }
  }
  auto run = std::make_shared<OpenRun>(std::move(writer));
  Register(run);
  return run;
}

OpenRun::OpenRun(std::shared_ptr<RunWriter> writer)
    : original_(std::make_unique<std::shared_ptr<RunWriter>>(std::move(writer))),
      current_(original_->get()) {}

OpenRun::~OpenRun() {
  RunWriter* const current = current_;
  if (current != original_->get() && current->belongs_to_this_process()) delete current;
  // An inherited writer is never destroyed: its locks may be held by threads that are not here.
  if (!(*original_)->belongs_to_this_process()) std::ignore = original_.release();
}

RunWriter& OpenRun::ReplaceInherited(RunWriter* inherited) {
  std::unique_ptr<RunWriter> child = ForkedWriter::ChildOf(*inherited);
  // If another thread got there first, this leaves its writer in `inherited`.
  return current_.compare_exchange_strong(inherited, child.get()) ? *child.release() : *inherited;
}

bool OpenRun::ShouldStop() {
  RunWriter& current = writer();
  if (!current.StopRequested()) return false;
  if (!told_to_stop_.exchange(true)) {
    const auto notice = StopNotice(current.settings().writer, current.stop());
    if (notice) current.warner().Once("stop", *notice);
  }
  return true;
}

std::optional<std::string> OpenRun::CaughtException() const {
  const std::exception_ptr caught = std::current_exception();
  if (caught == nullptr || caught == exception_before_) return std::nullopt;
  return DescribeException("an exception ended the run");
}

absl::Status OpenRun::Close(const std::optional<std::string>& failure, absl::Time deadline,
                            absl::Time ended) {
  v1::End end;
  end.set_time_us(is_released() ? released_us_.load() : absl::ToUnixMicros(ended));
  end.set_outcome(failure                            ? v1::OUTCOME_FAILED
                  : told_to_stop_ || was_signalled() ? v1::OUTCOME_STOPPED
                                                     : v1::OUTCOME_FINISHED);
  if (failure) {
    end.set_message(ToUtf8(*failure, kMaxMessageBytes));
  } else if (told_to_stop_) {
    end.set_message(ToUtf8(writer().stop().reason(), kMaxMessageBytes));
  } else if (was_signalled()) {
    end.set_message(absl::StrCat("the process received ", LastSignalName()));
  }
  return writer().Close(end, deadline);
}

void OpenRun::Release(const std::optional<std::string>& failure) {
  const absl::Time now = absl::Now(), deadline = now + ImplicitCloseTimeout();
  RunWriter& current = writer();
  const bool is_decided = failure || told_to_stop_ || was_signalled() || current.queue().closed();
  if (!is_decided && getpid() == kFirstProcess) {
    current.Flush(deadline).IgnoreError();
    current.Persist(absl::Now() + kTimeToExit);
    waited_us_ = absl::ToInt64Microseconds(absl::Now() - now);
    released_us_ = absl::ToUnixMicros(now);
    const auto close_later = [self = shared_from_this()] {
      absl::SleepFor(kTimeToExit);
      CloseIfReleased(*self);
    };
    if (BackgroundThread().Start("outfeed-release", close_later).ok()) {
      return current.warner().DropSink();
    }
  }
  Close(failure, deadline, now).IgnoreError();
}

absl::Duration OpenRun::ImplicitCloseTimeout() {
  const WriterSettings& settings = writer().settings();
  if (!settings.writer.parent_id().empty()) return absl::ZeroDuration();
  return settings.close_timeout - absl::Microseconds(waited_us_.load());
}

}  // namespace outfeed
