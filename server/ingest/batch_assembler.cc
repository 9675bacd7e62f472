#include "server/ingest/batch_assembler.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "server/ingest/batch_check.h"

namespace outfeed {

absl::StatusOr<std::optional<std::string>> BatchAssembler::Add(v1::BatchPart& part) {
  const bool kept = part.total_bytes() <= kMaxBatchBytes;
  if (!in_the_middle()) {
    if (part.data().size() == part.total_bytes()) return std::move(*part.mutable_data());
    number_ = part.number();
    missing_ = total_bytes_ = part.total_bytes();
    reserved_ = kept ? total_bytes_ : 0;
    if (held_bytes_.fetch_add(reserved_) + reserved_ > kMaxHeldBytes) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "the server is taking in its limit of %d bytes of large batches; try again shortly",
          kMaxHeldBytes));
    }
    bytes_.reserve(reserved_);
  }
  if (part.number() != number_ || part.total_bytes() != total_bytes_ ||
      part.data().size() > missing_) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "batch %d lacks %d of its %d bytes, but next came %d bytes of batch %d, said to have %d",
        number_, missing_, total_bytes_, part.data().size(), part.number(), part.total_bytes()));
  }
  if (kept) bytes_ += part.data();
  missing_ -= part.data().size();
  if (in_the_middle()) return std::nullopt;
  held_bytes_ -= std::exchange(reserved_, 0);
  return std::exchange(bytes_, {});
}

}  // namespace outfeed
