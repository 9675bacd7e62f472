#include "decoder/frame.h"

#include <algorithm>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "decoder/log_add.h"
#include "status/macros.h"
#include "tensor/convert.h"

namespace outfeed::ctc {
namespace {

// By how much rounding in the model may leave a probability above one.
constexpr double kRoundingSlack = 1e-2;

// In place if they can be, and otherwise in `copy`.
template <typename T>
std::span<const T> ValuesAs(const Emissions& emissions, int64_t index, std::vector<T>& copy) {
  const std::span<const std::byte> bytes = emissions.FrameBytes(index);
  const size_t count = emissions.classes();
  if (bytes.size() == count * sizeof(T) &&
      reinterpret_cast<uintptr_t>(bytes.data()) % alignof(T) == 0) {
    return {reinterpret_cast<const T*>(bytes.data()), count};
  }
  copy.resize(count);
  ConvertElements(emissions.dtype(), bytes, std::span(copy));
  return copy;
}

std::string Complaint(double value, EmissionKind kind) {
  if (std::isnan(value)) return "NaN; check the model that made it";
  if (value == std::numeric_limits<double>::infinity()) return "+Inf; check the model that made it";
  if (value < 0) {
    return absl::StrCat(value,
                        R"(, but kind is "probs"; pass kind="log_probs" for log-probabilities, )"
                        R"(or kind="logits")");
  }
  if (kind == EmissionKind::kProbs) {
    return absl::StrCat(value, R"(, but kind is "probs"; pass kind="logits" for raw scores)");
  }
  return absl::StrCat(value, R"(, but kind is "log_probs"; pass kind="logits" for raw scores, )"
                             R"(or kind="probs" for probabilities)");
}

}  // namespace

bool Frame::Allows(double value) const {
  switch (kind_) {
    case EmissionKind::kLogits:
      return value < std::numeric_limits<double>::infinity();
    case EmissionKind::kLogProbs:
      return value <= kRoundingSlack;
    case EmissionKind::kProbs:
      return value >= 0 && value <= 1 + kRoundingSlack;
  }
  return false;
}

absl::Status Frame::DescribeFault(int64_t number) const {
  for (size_t label = 0; label < selected_.size(); ++label) {
    const double value = floats_.empty() ? doubles_[label] : floats_[label];
    if (!Allows(value)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("emissions[%1$d][%2$d] (frame %1$d, class %2$d) is %3$s", number, label,
                          Complaint(value, kind_)));
    }
  }
  return absl::InvalidArgumentError(
      absl::StrFormat("emissions[%1$d] (frame %1$d) gives every class a probability of zero; if it "
                      "is padding, leave it out or pass lengths",
                      number));
}

absl::Status Frame::Load(const Emissions& emissions, int64_t index, int64_t number) {
  kind_ = emissions.kind();
  selected_.resize(emissions.classes());
  if (emissions.dtype() == DType::kFloat64) {
    floats_ = {};
    doubles_ = ValuesAs(emissions, index, double_copy_);
  } else {
    floats_ = ValuesAs(emissions, index, float_copy_);
  }
  const Extremes extremes = floats_.empty() ? kernels_.doubles.find_extremes(doubles_)
                                            : kernels_.floats.find_extremes(floats_);
  max_ = extremes.max;
  const double zero_probability = kind_ == EmissionKind::kProbs ? 0 : kImpossible;
  if (extremes.has_nan || !Allows(extremes.min) || !Allows(max_) || max_ == zero_probability) {
    return DescribeFault(number);
  }
  offset_ = log_sum_ = 0;
  if (kind_ == EmissionKind::kLogits) {
    offset_ = max_;
    log_sum_ =
        std::log(floats_.empty() ? kernels_.doubles.sum_exp(doubles_, max_)
                                 : kernels_.floats.sum_exp(floats_, static_cast<float>(max_)));
  }
  best_log_prob_ = ToLogProb(max_);
  return absl::OkStatus();
}

int32_t Frame::BestClass() const {
  int32_t label = 0;
  if (floats_.empty()) {
    kernels_.doubles.select(doubles_, max_, 1, &label);
  } else {
    kernels_.floats.select(floats_, static_cast<float>(max_), 1, &label);
  }
  return label;
}

std::span<const int32_t> Frame::ClassesAbove(double floor) const {
  floor -= 1e-9 * (1 + std::abs(floor));
  if (!(floor <= best_log_prob_)) return {};
  // Rounding is monotonic, so it cannot lift the floor above a value that reaches it.
  const double least =
      kind_ == EmissionKind::kProbs ? std::exp(floor) : offset_ + (floor + log_sum_);
  const double lowest_float = std::numeric_limits<float>::lowest();
  const size_t count =
      floats_.empty()
          ? kernels_.doubles.select(doubles_, least, selected_.size(), selected_.data())
          : kernels_.floats.select(floats_, static_cast<float>(std::max(least, lowest_float)),
                                   selected_.size(), selected_.data());
  return {selected_.data(), count};
}

absl::Status ForEachFrame(const Emissions& emissions, const CancelCheck& cancelled,
                          absl::FunctionRef<void(const Frame&)> visit, int64_t first_number) {
  Frame frame;
  for (int64_t index = 0; index < emissions.frames(); ++index) {
    OUTFEED_RETURN_IF_ERROR(CheckLive(cancelled));
    OUTFEED_RETURN_IF_ERROR(frame.Load(emissions, index, first_number + index));
    visit(frame);
  }
  return absl::OkStatus();
}

}  // namespace outfeed::ctc
