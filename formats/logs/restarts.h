#ifndef OUTFEED_FORMATS_LOGS_RESTARTS_H_
#define OUTFEED_FORMATS_LOGS_RESTARTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

namespace outfeed::logs {

// A file's index, and an offset or a row in it.
using Position = std::pair<size_t, int64_t>;

// Says from which step onward the records at a position are superseded by later ones.
class Restarts {
 public:
  // In any order.
  void Add(Position position, int64_t step) {
    const std::optional<int64_t> later = From(position);
    if (later && *later <= step) return;
    const auto [added, is_new] = steps_.try_emplace(position, step);
    added->second = std::min(added->second, step);
    while (added != steps_.begin() && std::prev(added)->second >= added->second) {
      steps_.erase(std::prev(added));
    }
  }

  bool Supersede(Position position, int64_t step) const {
    const std::optional<int64_t> from = From(position);
    return from && step >= *from;
  }

 private:
  std::optional<int64_t> From(Position position) const {
    const auto next = steps_.upper_bound(position);
    return next == steps_.end() ? std::nullopt : std::optional(next->second);
  }

  // Only those that no later one outdoes, so that the steps ascend.
  std::map<Position, int64_t> steps_;
};

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_RESTARTS_H_
