#include "decoder/frame.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "decoder/log_add.h"
#include "status/test_macros.h"
#include "tensor/simd_targets.h"

// After simd_targets.h.
#include "hwy/targets.h"

namespace outfeed::ctc {
namespace {

using ::testing::ElementsAreArray;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

// One frame, at an address that no type is aligned to if `offset` is 1.
template <typename T>
class OneFrame {
 public:
  OneFrame(const std::vector<T>& values, EmissionKind kind, size_t offset = 0)
      : bytes_(offset + values.size() * sizeof(T)) {
    std::memcpy(bytes_.data() + offset, values.data(), bytes_.size() - offset);
    const std::array<int64_t, 2> shape = {1, std::ssize(values)};
    const DType dtype = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
    const auto view = TensorView::Create(dtype, shape, std::span(bytes_).subspan(offset));
    status = frame.Load(Emissions::Create(view.value(), kind).value(), 0, 3);
  }

  Frame frame;
  absl::Status status;

 private:
  std::vector<std::byte> bytes_;
};

template <typename T>
void CheckEveryLength(double tolerance) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<T> logit(0, 4);
  for (size_t count = 1; count < 1200; count += count < 70 ? 1 : 447) {
    std::vector<T> values(count);
    for (T& value : values) value = 10000 + logit(random);
    if (count > 2) values[count / 2] = -std::numeric_limits<T>::infinity();
    const OneFrame<T> loaded(values, EmissionKind::kLogits, count % 2);
    ASSERT_OK(loaded.status);
    long double sum = 0;
    for (const T value : values) sum += std::exp(value - 10000.0L);
    std::vector<int32_t> above;
    for (size_t i = 0; i < count; ++i) {
      const auto expected = static_cast<double>(values[i] - 10000.0L - std::log(sum));
      if (expected >= -6) above.push_back(i);
      if (expected == -kInf) {
        EXPECT_EQ(loaded.frame.LogProb(i), -kInf);
      } else {
        EXPECT_NEAR(loaded.frame.LogProb(i), expected, tolerance);
      }
    }
    EXPECT_EQ(loaded.frame.BestClass(), std::ranges::max_element(values) - values.begin());
    EXPECT_THAT(loaded.frame.ClassesAbove(-6), ElementsAreArray(above));

    for (const size_t place : {size_t{0}, count / 3, count - 1}) {
      std::vector<T> broken = values;
      broken[place] = std::numeric_limits<T>::quiet_NaN();
      EXPECT_THAT(OneFrame<T>(broken, EmissionKind::kLogits).status,
                  FailsWith(kInvalid, "frame 3, class " + std::to_string(place) + ") is NaN"));
    }
  }
}

TEST(FrameTest, LogSoftmaxIsRightOnEveryTargetAndLength) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    CheckEveryLength<float>(1e-6);
    CheckEveryLength<double>(1e-13);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(FrameTest, LogitsAtTheLimitsOfTheirTypeStayFinite) {
  const float most = std::numeric_limits<float>::max();
  const OneFrame<float> loaded({most, -most, most}, EmissionKind::kLogits);
  ASSERT_OK(loaded.status);
  EXPECT_NEAR(loaded.frame.LogProb(2), std::log(0.5), 1e-7);
  EXPECT_EQ(loaded.frame.LogProb(1), -2.0 * most);
  EXPECT_THAT(loaded.frame.ClassesAbove(-kInf), ElementsAreArray({0, 1, 2}));
}

TEST(FrameTest, ValuesThatDoNotFitTheKindAreNamed) {
  const auto load = [](const std::vector<double>& values, EmissionKind kind) {
    return OneFrame<double>(values, kind).status;
  };
  EXPECT_THAT(load({-0.1, -2.3}, EmissionKind::kProbs),
              FailsWith(kInvalid, R"(is -0.1, but kind is "probs"; pass kind="log_probs")"));
  EXPECT_THAT(load({0.5, 7}, EmissionKind::kProbs), FailsWith(kInvalid, "emissions[3][1]"));
  EXPECT_THAT(load({0.4, 0.6}, EmissionKind::kLogProbs),
              FailsWith(kInvalid, R"(kind is "log_probs")"));
  EXPECT_THAT(load({0, kInf}, EmissionKind::kLogits), FailsWith(kInvalid, "class 1) is +Inf"));
  EXPECT_THAT(load({0, 0}, EmissionKind::kProbs), FailsWith(kInvalid, "probability of zero"));
  EXPECT_THAT(load({-kInf, -kInf}, EmissionKind::kLogits),
              FailsWith(kInvalid, "probability of zero"));
  EXPECT_OK(load({1e-7, -kInf}, EmissionKind::kLogProbs));
}

TEST(LogAdderTest, AgreesWithTheCLibrary) {
  const LogAdder& add = LogAdder::Get();
  for (int step = 0; step < 5000; ++step) {
    const double gap = step / 128.0;
    ASSERT_NEAR(add(-3 - gap, -3), -3 + std::log1p(std::exp(-gap)), 1e-10) << gap;
  }
  EXPECT_EQ(add(kImpossible, -2), -2);
  EXPECT_EQ(add(kImpossible, kImpossible), kImpossible);
}

}  // namespace
}  // namespace outfeed::ctc
