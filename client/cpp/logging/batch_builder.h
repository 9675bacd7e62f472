#ifndef OUTFEED_CLIENT_CPP_LOGGING_BATCH_BUILDER_H_
#define OUTFEED_CLIENT_CPP_LOGGING_BATCH_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "client/cpp/logging/scalar.h"
#include "outfeed/v1/batch.pb.h"

namespace outfeed {

absl::Status CheckSeriesName(std::string_view name);

// Gathers what is logged into the columns of one batch. For one thread at a time.
class BatchBuilder {
 public:
  struct Row {
    int64_t step = 0;
    int64_t epoch = -1;
    int64_t time_ms = 0;
    uint64_t count = 1;
    uint64_t order = 0;
  };

  // What a row takes in memory, and at most on the wire, apart from its names.
  static constexpr size_t RowBytes(size_t values) { return 64 + 12 * values; }

  // Leaves out the values whose names are invalid, and returns false if there were any.
  bool AddRow(std::span<const Scalar> values, const Row& row);

  // The index of `name` in this batch, or nothing if it is invalid.
  std::optional<uint32_t> Intern(std::string_view name);

  // For adding anything else, which takes `bytes`.
  v1::Batch& Extend(size_t bytes);

  bool empty() const { return content_bytes_ == 0; }
  bool full() const;
  size_t bytes() const { return content_bytes_ + name_bytes_; }

  // Gives the batch, and begins the next. That reuses the memory of `spare`, if there is one.
  std::unique_ptr<v1::Batch> Finish(std::unique_ptr<v1::ScalarRows> spare = nullptr);

 private:
  struct Name {
    // In the batch.
    std::string_view text;
    // The name that followed this one last time. A training loop logs its names in a fixed order,
    // so comparing with that one nearly always replaces a search.
    uint32_t successor = 0;
  };

  // As Intern, for the name that comes after the one at `previous`.
  std::optional<uint32_t> Follow(uint32_t previous, std::string_view name);

  std::unique_ptr<v1::Batch> batch_ = std::make_unique<v1::Batch>();
  std::vector<Name> names_;
  absl::flat_hash_map<std::string_view, uint32_t> indexes_;
  uint32_t previous_index_ = 0;
  size_t content_bytes_ = 0;
  size_t name_bytes_ = 0;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_BATCH_BUILDER_H_
