#ifndef OUTFEED_CLIENT_CPP_LOGGING_DESCRIPTION_H_
#define OUTFEED_CLIENT_CPP_LOGGING_DESCRIPTION_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/cpp/base/json.h"
#include "outfeed/v1/batch.pb.h"

namespace outfeed {

inline constexpr size_t kConfigLimitBytes = 4 << 20;

// What a key takes of that.
inline size_t ConfigBytes(const Json::Members::value_type& member) {
  return member.first.size() + member.second.text().size() + 6;
}

// Says `config` and `tags`, in updates that are each within the limit if the keys are.
v1::Batch ConfigBatch(const Json::Members& config, const std::vector<std::string>& tags,
                      int64_t time_ms);

// The config, tags and rules that a writer has given, kept for a server that loses them. For one
// thread at a time.
class Description {
 public:
  void AddConfig(const Json::Members& config, const std::vector<std::string>& tags,
                 int64_t time_ms);
  void SetRules(const std::string& json) { rules_json_ = json; }

  v1::Batch ToBatch() const;

 private:
  Json::Members config_;
  absl::flat_hash_map<std::string, size_t> indexes_;
  size_t config_bytes_ = 0;
  int64_t time_ms_ = 0;
  std::vector<std::string> tags_;
  std::string rules_json_;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_DESCRIPTION_H_
