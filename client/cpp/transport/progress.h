#ifndef OUTFEED_CLIENT_CPP_TRANSPORT_PROGRESS_H_
#define OUTFEED_CLIENT_CPP_TRANSPORT_PROGRESS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "client/cpp/spool/outgoing.h"
#include "outfeed/v1/ingest.pb.h"

namespace outfeed {

// What the server has said to a writer. It notices when the server lacks batches that it once
// acknowledged, and knows why.
class Progress {
 public:
  // `saved` is what a spool's `progress` holds.
  explicit Progress(v1::IngestResponse saved = {}) : saved_(std::move(saved)) {}

  const v1::IngestResponse& saved() const { return saved_; }
  uint64_t durable_number() const { return saved_.durable_number(); }

  v1::Hello MakeHello(const v1::Writer& writer) const {
    v1::Hello hello;
    *hello.mutable_writer() = writer;
    hello.set_run_id(saved_.run_id());
    return hello;
  }

  // Returns whether the response shows a new loss. Only a stream's first one names the run.
  bool Update(const v1::IngestResponse& response) {
    const bool is_first = !response.run_id().empty();
    const bool shows_loss = is_first && response.durable_number() < durable_number();
    if (shows_loss) {
      last_lost_ = std::max(last_lost_, durable_number());
      cause_ = response.run_id() == saved_.run_id() ? kWentBack : kReplaced;
    }
    if (is_first) saved_.set_run_id(response.run_id());
    saved_.set_durable_number(response.durable_number());
    saved_.clear_stop();
    if (response.has_stop()) *saved_.mutable_stop() = response.stop();
    return shows_loss;
  }

  // What to send in place of `next`, if the batch `number` was lost so, and is gone here too.
  std::optional<v1::Skip> SkipFor(uint64_t number, const Outgoing& next) const {
    if (number > last_lost_ || std::holds_alternative<BatchBytes>(next)) return std::nullopt;
    const auto* skip = std::get_if<v1::Skip>(&next);
    return SkipOf(number, std::min(last_lost_, skip ? skip->last_number() : last_lost_), cause_);
  }

 private:
  static constexpr std::string_view kReplaced =
      "the server had acknowledged this, but now has another store: its folder was wiped, or is "
      "the wrong one";
  static constexpr std::string_view kWentBack =
      "the server had acknowledged this, but its store went back in time, as after a restore from "
      "a backup";

  v1::IngestResponse saved_;
  uint64_t last_lost_ = 0;
  std::string_view cause_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_TRANSPORT_PROGRESS_H_
