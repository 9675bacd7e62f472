// A sanitizer that saw nothing would pass every other test, so each must find a fault planted here.

#include <limits>
#include <memory>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "gtest/gtest.h"

namespace {

#if __has_feature(thread_sanitizer)

void CountOnTwoThreads(absl::Mutex& first, absl::Mutex& second) {
  volatile int count = 0;
  const auto add = [&count](absl::Mutex* mutex) {
    for (int i = 0; i < 10'000; ++i) {
      const absl::MutexLock lock(*mutex);
      count = count + 1;
    }
  };
  const std::jthread one(add, &first);
  const std::jthread other(add, &second);
}

TEST(PlantedDeathTest, OnlyTheSameMutexKeepsThreadsApart) {
  absl::Mutex right;
  absl::Mutex wrong;
  EXPECT_DEATH(CountOnTwoThreads(right, wrong), "data race");
  CountOnTwoThreads(right, right);
}

TEST(PlantedDeathTest, LocksTakenInBothOrdersAreFound) {
  absl::Mutex a;
  absl::Mutex b;
  const auto lock_both = [](absl::Mutex& outer, absl::Mutex& inner) {
    const absl::MutexLock first(outer);
    const absl::MutexLock second(inner);
  };
  lock_both(a, b);
  EXPECT_DEATH(lock_both(b, a), "lock-order-inversion");
}

#else

TEST(PlantedDeathTest, WriteBeyondAnAllocationIsFound) {
  const auto bytes = std::make_unique<char[]>(8);
  volatile char* volatile start = bytes.get();
  EXPECT_DEATH(start[8] = 1, "heap-buffer-overflow");
}

TEST(PlantedDeathTest, SignedOverflowIsFound) {
  volatile int most = std::numeric_limits<int>::max();
  EXPECT_DEATH(most = most + 1, "signed integer overflow");
}

#endif

}  // namespace
