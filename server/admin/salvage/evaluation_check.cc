#include <array>
#include <string>

#include "absl/strings/str_cat.h"
#include "formats/text/quote.h"
#include "server/admin/salvage/shard_check.h"
#include "server/series/evaluation/parts.pb.h"
#include "server/store/large_value.h"
#include "server/store/record.h"

// A part's keys are the tag, the name after its size, a slash, its slot, batch and item, and then
// `h` for its header or `r` for its result.

namespace outfeed {

absl::Status CheckEvaluations(Store& store, const ShardId& shard, bool repair,
                              std::vector<Loss>& losses) {
  const std::string partition = shard.partition();
  const auto check = [&](std::string_view key, std::string_view value) -> absl::Status {
    OUTFEED_ASSIGN_OR_RETURN(const auto header, ParseRecord<storage::PartHeader>(value));
    if (header.has_norm()) return absl::OkStatus();
    const std::string_view stem = key.substr(0, key.size() - 1);
    ByteReader in(stem.substr(1));
    const std::string_view name = in.Bytes(in.BigEndian<uint16_t>());
    in.Bytes(1);
    const std::string_view id = in.rest();

    OUTFEED_ASSIGN_OR_RETURN(const auto result, store.Get(partition, absl::StrCat(stem, "r")));
    const char tag =
        header.predictions() || result.has_value() ? kEvaluationDetailTag : kEmissionsTag;
    OUTFEED_ASSIGN_OR_RETURN(const auto needed,
                             GetLargeValue(store, partition, absl::StrCat(Key(tag), id)));
    if (needed.has_value()) return absl::OkStatus();

    const auto slot = in.BigEndian<uint8_t>();
    const auto batch = in.BigEndian<uint64_t>();
    losses.push_back(
        {.slot = slot,
         .what = absl::StrCat("an evaluation of ", Quoted(name), " at step ", header.step()),
         .first_batch = batch,
         .last_batch = batch});
    losses.back().size.set_evaluations(1);
    return repair ? store.Delete(partition, std::array{KeyRange::WithPrefix(stem)})
                  : absl::OkStatus();
  };
  absl::Status checked;
  OUTFEED_RETURN_IF_ERROR(store.Scan(partition, std::array{KeyRange::WithPrefix(Key(kDerivedTag))},
                                     [&](std::string_view key, std::string_view value) {
                                       if (key.ends_with('h')) checked = check(key, value);
                                       return checked.ok();
                                     }));
  return checked;
}

}  // namespace outfeed
