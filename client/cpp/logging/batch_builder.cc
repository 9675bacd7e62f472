#include "client/cpp/logging/batch_builder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "formats/text/utf8.h"

namespace outfeed {
namespace {

constexpr size_t kMaxNameBytes = 1024;
// About 1 MiB on the wire. Names are counted apart, or a run with very many would get a batch for
// each row.
constexpr size_t kFullContentBytes = 1400 << 10;
constexpr size_t kFullNameBytes = 16 << 20;

template <typename Word>
Word Difference(const char* a, const char* b, size_t offset) {
  Word of_a, of_b;
  std::memcpy(&of_a, a + offset, sizeof(Word));
  std::memcpy(&of_b, b + offset, sizeof(Word));
  return of_a ^ of_b;
}

// For names of the usual length, the call of memcmp would be half the cost of logging a value.
bool IsSame(std::string_view known, std::string_view name) {
  const size_t size = name.size();
  if (known.size() != size) return false;
  const char *a = known.data(), *b = name.data();
  if (size < 4 || size > 32) return std::memcmp(a, b, size) == 0;
  if (size < 8) return (Difference<uint32_t>(a, b, 0) | Difference<uint32_t>(a, b, size - 4)) == 0;
  uint64_t difference = Difference<uint64_t>(a, b, 0) | Difference<uint64_t>(a, b, size - 8);
  if (size > 16)
    difference |= Difference<uint64_t>(a, b, 8) | Difference<uint64_t>(a, b, size - 16);
  return difference == 0;
}

template <typename Column, typename Value>
void ClearIfAll(Column& column, Value usual) {
  if (std::ranges::all_of(column, [usual](Value value) { return value == usual; })) column.Clear();
}

}  // namespace

absl::Status CheckSeriesName(std::string_view name) {
  if (name.empty()) return absl::InvalidArgumentError("its name is empty");
  if (name.size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("its name has ", name.size(), " bytes, and may have ", kMaxNameBytes));
  }
  return IsUtf8(name) ? absl::OkStatus() : absl::InvalidArgumentError("its name is not UTF-8");
}

bool BatchBuilder::AddRow(std::span<const Scalar> values, const Row& row) {
  v1::ScalarRows& rows = *batch_->mutable_scalars();
  const int before = rows.values_size(), most = static_cast<int>(values.size());
  rows.mutable_name_indexes()->Reserve(before + most);
  rows.mutable_values()->Reserve(before + most);
  uint32_t* const indexes = rows.mutable_name_indexes()->AddNAlreadyReserved(most);
  double* const numbers = rows.mutable_values()->AddNAlreadyReserved(most);

  int kept = 0;
  uint32_t previous = previous_index_;
  for (const Scalar& scalar : values) {
    // Trying the next index first lets the processor compare several names at once.
    uint32_t index = previous + 1;
    if (index >= names_.size() || !IsSame(names_[index].text, scalar.name)) [[unlikely]] {
      const std::optional<uint32_t> found = Follow(previous, scalar.name);
      if (!found) continue;
      index = *found;
    }
    indexes[kept] = previous = index;
    numbers[kept++] = scalar.value;
  }
  previous_index_ = previous;
  rows.mutable_name_indexes()->Truncate(before + kept);
  rows.mutable_values()->Truncate(before + kept);

  if (kept > 0) {
    rows.add_steps(row.step);
    rows.add_epochs(row.epoch);
    rows.add_times_ms(row.time_ms);
    rows.add_counts(row.count);
    rows.add_orders(row.order);
    rows.add_sizes(kept);
    content_bytes_ += RowBytes(kept);
  }
  return kept == most;
}

std::optional<uint32_t> BatchBuilder::Follow(uint32_t previous, std::string_view name) {
  if (names_.empty()) return Intern(name);
  if (IsSame(names_[names_[previous].successor].text, name)) return names_[previous].successor;
  const std::optional<uint32_t> index = Intern(name);
  if (index) names_[previous].successor = *index;
  return index;
}

std::optional<uint32_t> BatchBuilder::Intern(std::string_view name) {
  if (const auto known = indexes_.find(name); known != indexes_.end()) return known->second;
  if (!CheckSeriesName(name).ok()) return std::nullopt;
  const std::string_view text = batch_->add_names()->assign(name);
  const auto index = static_cast<uint32_t>(names_.size());
  indexes_.emplace(text, index);
  names_.push_back({text});
  name_bytes_ += text.size() + sizeof(std::string);
  return index;
}

v1::Batch& BatchBuilder::Extend(size_t bytes) {
  content_bytes_ += bytes;
  return *batch_;
}

bool BatchBuilder::full() const {
  return content_bytes_ >= kFullContentBytes || name_bytes_ >= kFullNameBytes;
}

std::unique_ptr<v1::Batch> BatchBuilder::Finish(std::unique_ptr<v1::ScalarRows> spare) {
  if (batch_->scalars().steps().empty()) {
    batch_->clear_scalars();
  } else {
    ClearIfAll(*batch_->mutable_scalars()->mutable_epochs(), int64_t{-1});
    ClearIfAll(*batch_->mutable_scalars()->mutable_counts(), uint64_t{1});
  }
  if (spare != nullptr) spare->Clear();
  if (full()) {
    // The next will fill too, and growing it by doubling would copy it as much again.
    if (spare == nullptr) spare = std::make_unique<v1::ScalarRows>();
    spare->mutable_name_indexes()->Reserve(batch_->scalars().values_size());
    spare->mutable_values()->Reserve(batch_->scalars().values_size());
  }
  names_.clear();
  indexes_.clear();
  previous_index_ = 0;
  content_bytes_ = name_bytes_ = 0;
  auto next = std::make_unique<v1::Batch>();
  next->set_allocated_scalars(spare.release());
  return std::exchange(batch_, std::move(next));
}

}  // namespace outfeed
