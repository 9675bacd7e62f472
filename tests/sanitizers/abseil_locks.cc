// Abseil is prebuilt, so ThreadSanitizer cannot see its locks at work, and would take all that they
// guard for a race. These definitions stand before the library's, call them, and tell it.

#include <dlfcn.h>

#include <cstring>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "sanitizer/tsan_interface.h"

namespace {

using ::absl::synchronization_internal::KernelTimeout;

// The library's own definition of a method, as a function that takes the object first.
template <typename Function, auto method>
Function* Real() {
  static Function* const real = [] {
    const auto pointer = method;
    void* ours = nullptr;
    std::memcpy(static_cast<void*>(&ours), &pointer, sizeof ours);
    Dl_info symbol;
    dladdr(ours, &symbol);
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol.dli_sname));
  }();
  return real;
}

// What is read in between does not count. That suits conditions, which any thread may evaluate.
template <typename Function, typename... Arguments>
auto Acquire(absl::Mutex* mutex, unsigned flags, Function* acquire, Arguments&&... arguments) {
  struct Announcer {
    ~Announcer() { __tsan_mutex_post_lock(mutex, flags, 0); }
    absl::Mutex* mutex;
    unsigned flags;
  };
  __tsan_mutex_pre_lock(mutex, flags);
  const Announcer announcer = {mutex, flags};
  return acquire(arguments...);
}

void Release(absl::Mutex* mutex, unsigned flags, void (*release)(absl::Mutex*)) {
  __tsan_mutex_pre_unlock(mutex, flags);
  if (release != nullptr) release(mutex);
  __tsan_mutex_post_unlock(mutex, flags);
}

}  // namespace

namespace absl {
ABSL_NAMESPACE_BEGIN

#ifdef ABSL_HAVE_THREAD_SANITIZER  // Otherwise the header defines it.
void Mutex::Dtor() { __tsan_mutex_destroy(this, __tsan_mutex_not_static); }
#endif

void Mutex::lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  Acquire(this, 0, Real<void(Mutex*), &Mutex::lock>(), this);
}

void Mutex::lock_shared() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  Acquire(this, __tsan_mutex_read_lock, Real<void(Mutex*), &Mutex::lock_shared>(), this);
}

bool Mutex::try_lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  auto* const real = Real<bool(Mutex*), &Mutex::try_lock>();
  __tsan_mutex_pre_lock(this, __tsan_mutex_try_lock);
  const bool locked = real(this);
  __tsan_mutex_post_lock(this, __tsan_mutex_try_lock | (locked ? 0 : __tsan_mutex_try_lock_failed),
                         0);
  return locked;
}

void Mutex::unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  ::Release(this, 0, Real<void(Mutex*), &Mutex::unlock>());
}

void Mutex::unlock_shared() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  ::Release(this, __tsan_mutex_read_lock, Real<void(Mutex*), &Mutex::unlock_shared>());
}

bool Mutex::LockWhenCommon(const Condition& cond, KernelTimeout t, bool write) {
  return Acquire(
      this, write ? 0 : __tsan_mutex_read_lock,
      Real<bool(Mutex*, const Condition&, KernelTimeout, bool), &Mutex::LockWhenCommon>(), this,
      cond, t, write);
}

// Nothing here waits while it holds a lock that is shared.
bool Mutex::AwaitCommon(const Condition& cond, KernelTimeout t) {
  auto* const real = Real<bool(Mutex*, const Condition&, KernelTimeout), &Mutex::AwaitCommon>();
  ::Release(this, 0, nullptr);
  return Acquire(this, 0, real, this, cond, t);
}

bool CondVar::WaitCommon(Mutex* mutex, KernelTimeout t) {
  auto* const real = Real<bool(CondVar*, Mutex*, KernelTimeout), &CondVar::WaitCommon>();
  ::Release(mutex, 0, nullptr);
  return Acquire(mutex, 0, real, this, mutex, t);
}

// HasBeenNotified is inline, so the sanitizer sees it read the flag.
void Notification::Notify() {
  __tsan_release(&notified_yet_);
  Real<void(Notification*), &Notification::Notify>()(this);
}

void Notification::WaitForNotification() const {
  Real<void(const Notification*), &Notification::WaitForNotification>()(this);
  static_cast<void>(HasBeenNotified());
}

bool Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  return Real<bool(const Notification*, Duration), &Notification::WaitForNotificationWithTimeout>()(
             this, timeout) &&
         HasBeenNotified();
}

bool Notification::WaitForNotificationWithDeadline(Time deadline) const {
  return Real<bool(const Notification*, Time), &Notification::WaitForNotificationWithDeadline>()(
             this, deadline) &&
         HasBeenNotified();
}

ABSL_NAMESPACE_END
}  // namespace absl
