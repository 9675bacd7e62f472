#include "client/cpp/logging/endings/signals.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <ctime>
#include <utility>

#include "absl/time/clock.h"
#include "client/cpp/base/process.h"

namespace outfeed {
namespace {

using Action = struct sigaction;
using Handler = void (*)(int, siginfo_t*, void*);

constexpr int kFlushMs = 2000;
constexpr int kCloseMs = 5000;
// Closing takes a little longer than its deadline if the disk is slow.
constexpr int kDeathMs = kCloseMs + 3000;
// Mostly the process is gone by then, and never sees a call fail with EINTR. The interrupted thread
// is not held for longer, since it may have a lock that closing needs.
constexpr int kHoldMs = 100;
// A program may save one of our handlers and later call or restore it. So each action that we have
// displaced gets a handler of its own, which stands for it for good.
constexpr size_t kMaxDisplaced = 16;

// All this is initialised before any code runs, and is never destroyed.
SignalReactions the_reactions;
std::array<Action, kMaxDisplaced> displaced;
size_t displaced_count = 0;
std::atomic<bool> is_installing = false;
// The process that has the thread, which a forked child lacks.
std::atomic<pid_t> watching_process = 0;
sem_t wake_up;
std::atomic<uint64_t> signal_count = 0;
// How many of those the thread has seen to.
std::atomic<uint64_t> handled_count = 0;
std::atomic<int> last_signal = 0;
std::atomic<int> fatal_signal = 0;

// From here to OnSignal, all is async-signal-safe.

Action CurrentAction(int signal) {
  Action action = {};
  sigaction(signal, nullptr, &action);
  return action;
}

[[noreturn]] void Die(int signal) {
  Action usual = {};
  usual.sa_handler = SIG_DFL;
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  // Again, if another thread has installed a handler in between.
  while (true) {
    sigaction(signal, &usual, nullptr);
    pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
    raise(signal);
  }
}

int64_t MonotonicMs() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

void WakeAndWait(uint64_t count, int limit_ms) {
  sem_post(&wake_up);
  const int64_t deadline = MonotonicMs() + limit_ms;
  while (handled_count < count && MonotonicMs() < deadline) poll(nullptr, 0, 1);
}

void BeginDying(int signal, int hold_ms) {
  if (watching_process != getpid()) Die(signal);
  // Launchers often pass on a SIGTERM that came anyway, but a second Ctrl-C means "now".
  if (fatal_signal.exchange(signal) != 0 && signal == SIGINT) Die(signal);
  WakeAndWait(UINT64_MAX, hold_ms);
}

bool IsAboutToKill(int signal) {
  sigset_t pending;
  return CurrentAction(signal).sa_handler == SIG_DFL && sigpending(&pending) == 0 &&
         sigismember(&pending, signal) == 1;
}

void OnSignal(Handler self, const Action& original, int signal, siginfo_t* info, void* context) {
  const int error = errno;
  last_signal = signal;
  const uint64_t count = ++signal_count;
  // The first process of a container does not die of a signal that it has no handler for.
  const bool is_mortal = getpid() != 1;
  if (original.sa_handler == SIG_DFL) {
    // Unless a later handler of the program's has called this one, and so has the say.
    if (is_mortal && CurrentAction(signal).sa_sigaction == self) BeginDying(signal, kHoldMs);
  } else {
    if (watching_process == getpid()) WakeAndWait(count, kFlushMs);
    errno = error;
    if ((original.sa_flags & SA_SIGINFO) != 0) {
      original.sa_sigaction(signal, info, context);
    } else {
      original.sa_handler(signal);
    }
    // It has tidied up and raised the signal again, so this thread must not go on.
    if (is_mortal && IsAboutToKill(signal)) {
      BeginDying(signal, kDeathMs);
      Die(signal);
    }
  }
  errno = error;
}

template <size_t kIndex>
void StandIn(int signal, siginfo_t* info, void* context) {
  OnSignal(StandIn<kIndex>, displaced[kIndex], signal, info, context);
}

template <size_t... kIndexes>
constexpr std::array<Handler, kMaxDisplaced> StandIns(std::index_sequence<kIndexes...> /*all*/) {
  return {StandIn<kIndexes>...};
}

constexpr auto kStandIns = StandIns(std::make_index_sequence<kMaxDisplaced>());

void Install(int signal) {
  const Action current = CurrentAction(signal);
  if (current.sa_handler == SIG_IGN || std::ranges::count(kStandIns, current.sa_sigaction) > 0) {
    return;
  }
  size_t index = 0;
  while (index < displaced_count && displaced[index].sa_handler != current.sa_handler) ++index;
  if (index == kMaxDisplaced) return;
  if (index == displaced_count) displaced[displaced_count++] = current;

  Action ours = current, replaced = {};
  ours.sa_sigaction = kStandIns[index];
  if (current.sa_handler == SIG_DFL) ours.sa_flags = SA_RESTART | SA_ONSTACK;
  ours.sa_flags |= SA_SIGINFO;
  sigaction(signal, &ours, &replaced);
  // The program has changed it just now.
  if (replaced.sa_handler != current.sa_handler) sigaction(signal, &replaced, nullptr);
}

void React() {
  while (fatal_signal == 0) {
    if (sem_wait(&wake_up) != 0 || fatal_signal != 0) continue;
    const uint64_t count = signal_count;
    the_reactions.before_handler(absl::Now() + absl::Milliseconds(kFlushMs));
    handled_count = count;
  }
  const absl::Time now = absl::Now();
  BackgroundThread closing;
  const auto close_runs = [now] { the_reactions.before_death(now + absl::Milliseconds(kCloseMs)); };
  closing.Start("outfeed-close", close_runs).IgnoreError();
  closing.JoinBy(now + absl::Milliseconds(kDeathMs));
  Die(fatal_signal);
}

}  // namespace

void WatchSignals(SignalReactions reactions) {
  if (watching_process != getpid() && !is_installing.exchange(true)) {
    if (watching_process != getpid()) {
      the_reactions = reactions;
      fatal_signal = 0;
      sem_init(&wake_up, 0, 0);
      if (BackgroundThread().Start("outfeed-signal", React).ok()) watching_process = getpid();
    }
    is_installing = false;
  }
  RenewSignalWatch();
}

void RenewSignalWatch() {
  if (watching_process == 0 || fatal_signal != 0 || is_installing.exchange(true)) return;
  for (const int signal : {SIGTERM, SIGINT}) Install(signal);
  is_installing = false;
}

uint64_t SignalCount() { return signal_count; }

std::string_view LastSignalName() { return last_signal == SIGINT ? "SIGINT" : "SIGTERM"; }

void HaltIfDying() {
  while (fatal_signal != 0 && watching_process == getpid()) pause();
}

}  // namespace outfeed
