#include "client/cpp/base/process.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/time/clock.h"
#include "formats/text/utf8.h"

namespace outfeed {
namespace {

struct Forks {
  // Held across each fork. Unlike absl::Mutex, it keeps no list of waiters that the child lacks.
  std::mutex mutex;
  std::vector<int> lock_descriptors;
  std::atomic<uint64_t> generation = 0;
  std::atomic<uint64_t> count = 0;
};

Forks& TheForks();

void BeforeFork() { TheForks().mutex.lock(); }

void InParent() {
  ++TheForks().count;
  TheForks().mutex.unlock();
}

void InChild() {
  Forks& forks = TheForks();
  // Closed, not unlocked: that would free the parent's locks too.
  for (const int descriptor : forks.lock_descriptors) close(descriptor);
  forks.lock_descriptors.clear();
  ++forks.generation;
  forks.mutex.unlock();
}

Forks& TheForks() {
  static absl::NoDestructor<Forks> forks;
  [[maybe_unused]] static const int registered = pthread_atfork(BeforeFork, InParent, InChild);
  return *forks;
}

// Opens the file so that no child keeps it, even one forked by another thread meanwhile.
int OpenUninherited(const std::filesystem::path& path) {
  Forks& forks = TheForks();
  while (true) {
    const uint64_t count = forks.count;
    const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) return descriptor;
    if (const std::scoped_lock lock(forks.mutex); forks.count == count) {
      forks.lock_descriptors.push_back(descriptor);
      return descriptor;
    }
    close(descriptor);
  }
}

}  // namespace

std::string HostName() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return ToUtf8(name);
}

bool TryLockForASecond(absl::Mutex& mutex) {
  const absl::Time deadline = absl::Now() + absl::Seconds(1);
  while (!mutex.try_lock()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Microseconds(100));
  }
  return true;
}

uint64_t ForkGeneration() { return TheForks().generation.load(std::memory_order_relaxed); }

uint64_t ForkCount() { return TheForks().count; }

absl::StatusOr<std::unique_ptr<FileLock>> FileLock::TryAcquire(const std::filesystem::path& path) {
  const int descriptor = OpenUninherited(path);
  int error = errno;
  if (descriptor >= 0) {
    std::unique_ptr<FileLock> lock(new FileLock(descriptor));
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return lock;
    error = errno;
    if (error == EWOULDBLOCK) return nullptr;
  }
  return absl::ErrnoToStatus(error, "cannot lock " + path.string());
}

FileLock::~FileLock() {
  if (generation_ != ForkGeneration()) return;
  flock(descriptor_, LOCK_UN);
  {
    const std::scoped_lock lock(TheForks().mutex);
    std::erase(TheForks().lock_descriptors, descriptor_);
  }
  close(descriptor_);
}

BackgroundThread::~BackgroundThread() {
  if (thread_) pthread_detach(*thread_);
}

absl::Status BackgroundThread::Start(const char* name, std::function<void()> work) {
  using Task = std::pair<const char*, std::function<void()>>;
  auto* const task = new Task(name, std::move(work));
  const auto body = [](void* argument) -> void* {
    const std::unique_ptr<Task> own(static_cast<Task*>(argument));
    pthread_setname_np(pthread_self(), own->first);
    own->second();
    return nullptr;
  };
  // The mask is inherited, also by the threads that gRPC starts from this one.
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_t thread;
  const int error = pthread_create(&thread, nullptr, body, task);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) {
    delete task;
    return absl::ErrnoToStatus(error, "cannot start a thread");
  }
  thread_ = thread;
  return absl::OkStatus();
}

bool BackgroundThread::JoinBy(absl::Time deadline) {
  const timespec limit = absl::ToTimespec(deadline);
  if (thread_ && pthread_timedjoin_np(*thread_, nullptr, &limit) == 0) thread_.reset();
  return !thread_;
}

}  // namespace outfeed
