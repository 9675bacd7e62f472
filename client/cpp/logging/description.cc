#include "client/cpp/logging/description.h"

#include <utility>

#include "formats/text/utf8.h"

namespace outfeed {

v1::Batch ConfigBatch(const Json::Members& config, const std::vector<std::string>& tags,
                      int64_t time_ms) {
  v1::Batch batch;
  for (const std::string& tag : tags) batch.add_tags(ToUtf8(tag));
  for (auto first = config.begin(); first != config.end();) {
    auto end = first + 1;
    for (size_t bytes = ConfigBytes(*first); end != config.end(); ++end) {
      bytes += ConfigBytes(*end);
      if (bytes > kConfigLimitBytes) break;
    }
    v1::ConfigUpdate& update = *batch.add_config_updates();
    update.set_json(Json::Object(Json::Members(first, end)).text());
    update.set_time_ms(time_ms);
    first = end;
  }
  return batch;
}

void Description::AddConfig(const Json::Members& config, const std::vector<std::string>& tags,
                            int64_t time_ms) {
  tags_.insert(tags_.end(), tags.begin(), tags.end());
  time_ms_ = time_ms;
  for (const auto& member : config) {
    const auto known = indexes_.find(member.first);
    const size_t replaced = known == indexes_.end() ? 0 : ConfigBytes(config_[known->second]);
    const size_t bytes = config_bytes_ - replaced + ConfigBytes(member);
    // No server would have kept it either. The margin is for one that counts bytes in another way.
    if (bytes > 2 * kConfigLimitBytes) continue;
    config_bytes_ = bytes;
    if (known != indexes_.end()) {
      config_[known->second] = member;
    } else {
      indexes_.emplace(member.first, config_.size());
      config_.push_back(member);
    }
  }
}

v1::Batch Description::ToBatch() const {
  v1::Batch batch = ConfigBatch(config_, tags_, time_ms_);
  batch.set_rules_json(rules_json_);
  return batch;
}

}  // namespace outfeed
