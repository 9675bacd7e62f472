#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_STORE_LOSS_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_STORE_LOSS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "client/cpp/spool/outgoing.h"
#include "outfeed/v1/ingest.pb.h"

namespace outfeed {

// Notices that a server lacks batches that were once acknowledged, and knows why.
class StoreLoss {
 public:
  // Takes each response before it is merged into `progress`. Returns whether it shows a new loss.
  bool Observe(const v1::IngestResponse& response, const v1::IngestResponse& progress) {
    if (response.run_id().empty() || response.durable_number() >= progress.durable_number()) {
      return false;
    }
    last_number_ = std::max(last_number_, progress.durable_number());
    cause_ = response.run_id() == progress.run_id() ? kWentBack : kReplaced;
    return true;
  }

  // What to send in place of `next`, if the batch `number` is among those and is gone here too.
  std::optional<v1::Skip> SkipFor(uint64_t number, const Outgoing& next) const {
    if (number > last_number_ || std::holds_alternative<BatchBytes>(next)) return std::nullopt;
    const auto* skip = std::get_if<v1::Skip>(&next);
    return SkipOf(number, std::min(last_number_, skip ? skip->last_number() : last_number_),
                  cause_);
  }

 private:
  static constexpr std::string_view kReplaced =
      "the server had acknowledged this, but now has another store: its folder was wiped, or is "
      "the wrong one";
  static constexpr std::string_view kWentBack =
      "the server had acknowledged this, but its store went back in time, as after a restore from "
      "a backup";

  uint64_t last_number_ = 0;
  std::string_view cause_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_STORE_LOSS_H_
