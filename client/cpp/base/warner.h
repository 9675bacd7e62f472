#ifndef OUTFEED_CLIENT_CPP_BASE_WARNER_H_
#define OUTFEED_CLIENT_CPP_BASE_WARNER_H_

#include <cstddef>
#include <cstdio>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "formats/text/quote.h"

namespace outfeed {

// Gives each warning once, so that a fault in a training loop cannot flood its log. Any thread may
// call it.
class Warner {
 public:
  // With no `sink`, warnings go to standard error.
  explicit Warner(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}

  // Says `message` unless its `topic` has come up before. Topics that the client itself names are
  // few, and are never held back.
  void Once(std::string_view topic, std::string_view message) {
    if (const absl::MutexLock lock(mutex_); !topics_.emplace(topic).second) return;
    Say(message);
  }

  // The same for faults in what is logged under `name`, of which there may be any number.
  void OnceFor(std::string_view name, std::string_view message) {
    bool is_last = false;
    {
      const absl::MutexLock lock(mutex_);
      if (names_.size() >= kMostNames || !names_.emplace(name.substr(0, 2048)).second) return;
      is_last = names_.size() == kMostNames;
    }
    Say(message);
    if (is_last) Say("further warnings about what is logged are left out");
  }

  // Later warnings go to standard error, since what the sink refers to may be gone.
  void DropSink() {
    const absl::MutexLock lock(sink_mutex_);
    sink_ = nullptr;
  }

 private:
  static constexpr size_t kMostNames = 100;

  void Say(std::string_view message) {
    if (const absl::ReaderMutexLock lock(sink_mutex_); sink_) return sink_(Printable(message));
    std::fputs(absl::StrCat("outfeed: ", Printable(message), "\n").c_str(), stderr);
  }

  absl::Mutex sink_mutex_;
  std::function<void(std::string_view)> sink_ ABSL_GUARDED_BY(sink_mutex_);
  absl::Mutex mutex_;
  std::set<std::string> topics_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_BASE_WARNER_H_
