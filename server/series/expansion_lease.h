#ifndef OUTFEED_SERVER_SERIES_EXPANSION_LEASE_H_
#define OUTFEED_SERVER_SERIES_EXPANSION_LEASE_H_

#include <cstddef>
#include <utility>

namespace outfeed {

// A reader's share of the memory that all readers together may fill with records from journals.
// Without it, a few dozen queries of one busy run would each hold their own copy at once.
class ExpansionLease {
 public:
  ExpansionLease() = default;
  ExpansionLease(ExpansionLease&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  ~ExpansionLease();

  // Only a lease that holds nothing waits for room, so readers cannot wait for each other in a
  // circle; and one that is alone gets whatever it needs.
  void Grow(size_t bytes);

 private:
  size_t bytes_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERIES_EXPANSION_LEASE_H_
