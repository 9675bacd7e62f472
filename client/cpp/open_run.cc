#include "client/cpp/open_run.h"

#include <pthread.h>

#include <cstdlib>
#include <exception>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/connection.h"
#include "client/cpp/forked_writer.h"
#include "client/cpp/streaming_writer.h"
#include "client/cpp/text.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxMessageBytes = 4096;

struct Registry {
  // Held across each fork.
  std::mutex mutex;
  std::vector<std::weak_ptr<OpenRun>> runs;
  std::terminate_handler previous_terminate_handler = nullptr;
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
std::string FindCarrier(const WriterSettings& settings) {
  for (const std::shared_ptr<OpenRun>& run : AllRuns()) {
    const WriterSettings& other = run->writer().settings();
    if (!other.writer.parent_id().empty() && !run->writer().queue().closed() &&
        other.endpoint.server == settings.endpoint.server &&
        other.spool_root == settings.spool_root) {
      return other.writer.parent_id();
    }
  }
  return "";
}

void CloseAll(std::optional<std::string_view> failure) {
  // The runs share their waiting time, or an absent server would cost it once for each.
  const absl::Time start = absl::Now();
  for (const std::shared_ptr<OpenRun>& run : AllRuns()) {
    run->Close(failure, start + run->ImplicitCloseTimeout()).IgnoreError();
  }
}

void OnExit(int status, void* /*argument*/) {
  const std::string failure = absl::StrCat("the process exited with status ", status);
  CloseAll(status == 0 ? std::nullopt : std::optional<std::string_view>(failure));
}

std::string WhyTerminated() {
  if (std::current_exception() == nullptr) return "std::terminate was called";
  try {
    throw;
  } catch (const std::exception& exception) {
    return absl::StrCat("uncaught exception: ", exception.what());
  } catch (...) {
    return "uncaught exception";
  }
}

[[noreturn]] void OnTerminate() {
  static std::atomic<bool> entered = false;
  if (!entered.exchange(true)) CloseAll(WhyTerminated());
  if (const std::terminate_handler previous = TheRegistry().previous_terminate_handler) previous();
  std::abort();
}

void Register(const std::shared_ptr<OpenRun>& run) {
  [[maybe_unused]] static const bool hooked = [] {
    const auto unlock = [] { TheRegistry().mutex.unlock(); };
    TheRegistry().previous_terminate_handler = std::set_terminate(OnTerminate);
    pthread_atfork([] { TheRegistry().mutex.lock(); }, unlock, unlock);
    return on_exit(OnExit, nullptr) == 0;
  }();
  const std::scoped_lock lock(TheRegistry().mutex);
  std::erase_if(TheRegistry().runs, [](const auto& entry) { return entry.expired(); });
  TheRegistry().runs.push_back(run);
}

}  // namespace

absl::StatusOr<std::shared_ptr<OpenRun>> OpenRun::Create(WriterSettings settings) {
  std::shared_ptr<RunWriter> writer;
  if (Connection::IsPossible()) {
    OUTFEED_ASSIGN_OR_RETURN(writer, StreamingWriter::Start(std::move(settings)));
  } else {
    settings.writer.set_parent_id(FindCarrier(settings));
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
  const bool requested = writer().StopRequested();
  if (requested) told_to_stop_ = true;
  return requested;
}

absl::Status OpenRun::Close(std::optional<std::string_view> failure, absl::Time deadline) {
  v1::End end;
  end.set_outcome(failure         ? v1::OUTCOME_FAILED
                  : told_to_stop_ ? v1::OUTCOME_STOPPED
                                  : v1::OUTCOME_FINISHED);
  if (failure) end.set_message(ToUtf8(*failure, kMaxMessageBytes));
  if (!failure && told_to_stop_) end.set_message(writer().StopReason());
  return writer().Close(end, deadline);
}

absl::Duration OpenRun::ImplicitCloseTimeout() {
  const WriterSettings& settings = writer().settings();
  return settings.writer.parent_id().empty() ? settings.close_timeout : absl::ZeroDuration();
}

}  // namespace outfeed
