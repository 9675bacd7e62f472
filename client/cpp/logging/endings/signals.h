// SIGTERM and SIGINT, by which schedulers and users end a job. They keep the effect that the
// program gave them, which is only put off while its runs are seen to.

#ifndef OUTFEED_CLIENT_CPP_LOGGING_ENDINGS_SIGNALS_H_
#define OUTFEED_CLIENT_CPP_LOGGING_ENDINGS_SIGNALS_H_

#include <cstdint>
#include <string_view>

#include "absl/time/time.h"

namespace outfeed {

// Called on a thread of their own. One that overruns its deadline is left behind.
struct SignalReactions {
  // The program's own handler is about to run, and may or may not end the process.
  void (*before_handler)(absl::Time deadline);
  // The process is about to die of the signal.
  void (*before_death)(absl::Time deadline);
};

// Only the first call in a process has an effect. A signal that is ignored stays so.
void WatchSignals(SignalReactions reactions);

// Steps in front of any handler that the program has installed since. It takes two system calls.
void RenewSignalWatch();

// How many of the two signals have come, and the name of the latest.
uint64_t SignalCount();
std::string_view LastSignalName();

// Never returns once the process is dying of a signal, since the caller would not have got here.
void HaltIfDying();

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_ENDINGS_SIGNALS_H_
