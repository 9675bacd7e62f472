#ifndef OUTFEED_CLIENT_CPP_LOGGING_TALLY_H_
#define OUTFEED_CLIENT_CPP_LOGGING_TALLY_H_

#include <cstdint>

namespace outfeed {

// A number of records of each kind.
struct Tally {
  bool operator==(const Tally&) const = default;
  Tally operator-(const Tally& other) const {
    return {points - other.points, tensors - other.tensors, evaluations - other.evaluations};
  }

  // For a v1::Tally or a v1::Dropped.
  template <typename Message>
  void AddTo(Message& message) const {
    message.set_points(message.points() + points);
    message.set_tensors(message.tensors() + tensors);
    message.set_evaluations(message.evaluations() + evaluations);
  }

  uint64_t points = 0;
  uint64_t tensors = 0;
  uint64_t evaluations = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_TALLY_H_
