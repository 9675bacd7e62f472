#ifndef OUTFEED_DECODER_SERVICE_WORK_CONTEXT_H_
#define OUTFEED_DECODER_SERVICE_WORK_CONTEXT_H_

#include <cstddef>
#include <functional>

#include "absl/functional/function_ref.h"

namespace outfeed::ctc {

// What a host lends to one request. By default it runs to its end on the calling thread.
struct WorkContext {
  // Asked once a frame, from any thread. Once it says true, the request fails with CANCELLED.
  std::function<bool()> cancelled;
  // Calls the body for each of 0 to count - 1, on any threads, and returns when all calls have.
  std::function<void(size_t count, absl::FunctionRef<void(size_t)> body)> parallel_for;

  void ForEach(size_t count, absl::FunctionRef<void(size_t)> body) const {
    if (parallel_for) return parallel_for(count, body);
    for (size_t i = 0; i < count; ++i) body(i);
  }
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_WORK_CONTEXT_H_
