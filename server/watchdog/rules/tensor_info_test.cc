#include "server/watchdog/rules/tensor_info.h"

#include <tuple>

#include "gtest/gtest.h"

namespace outfeed::watchdog {
namespace {

auto Fields(const TensorInfo& info) {
  return std::tuple(info.name, info.role, info.phase, info.probe, info.of_output);
}

TEST(TensorInfoTest, WithoutAPhaseTheNameAndRoleTell) {
  constexpr auto kOther = v1::TENSOR_ROLE_OTHER;
  constexpr auto kGradient = v1::TENSOR_ROLE_GRADIENT;
  const std::pair<TensorInfo, TensorInfo> cases[] = {
      {{"x"}, {"x", kOther, v1::PHASE_FORWARD}},
      {{"fc/output/probe"}, {"fc/output", v1::TENSOR_ROLE_ACTIVATION, v1::PHASE_FORWARD, true}},
      {{"fc/output.0/grad"}, {"fc/output.0/grad", kGradient, v1::PHASE_BACKWARD, false, true}},
      {{"output/grad"}, {"output/grad", kGradient, v1::PHASE_BACKWARD, false, true}},
      {{"fc/local_grad", kGradient}, {"fc/local_grad", kGradient, v1::PHASE_BACKWARD}},
      {{"output.weight/grad"}, {"output.weight/grad", kGradient, v1::PHASE_REDUCED}},
      {{"fc/grad", v1::TENSOR_ROLE_WEIGHT}, {"fc/grad", v1::TENSOR_ROLE_WEIGHT, v1::PHASE_UPDATE}}};
  for (const auto& [logged, expected] : cases)
    EXPECT_EQ(Fields(InfoOf(logged, {})), Fields(expected));
}

TEST(TensorInfoTest, WithAPhaseTheFieldsTellWhateverTheName) {
  v1::TensorRecord record;
  record.set_role(v1::TENSOR_ROLE_GRADIENT);
  record.set_phase(v1::PHASE_REDUCED);
  for (const char* name : {"output_scale/grad", "linear/probe"}) {
    EXPECT_EQ(Fields(InfoOf(name, record)), Fields({name, record.role(), v1::PHASE_REDUCED}));
  }
  record.set_probe(true);
  record.set_of_output(true);
  EXPECT_EQ(Fields(InfoOf("x/probe", record)),
            Fields({"x", record.role(), v1::PHASE_REDUCED, true, true}));
}

TEST(TensorInfoTest, HarmDependsOnThePhaseAndTheScaler) {
  EXPECT_EQ(InfoOf(TensorInfo{"x"}, {}).harm, Harm::kNone);
  EXPECT_EQ(InfoOf({"x"}, {.neg_inf = true}).harm, Harm::kDoubtful);
  EXPECT_EQ(InfoOf({"x/grad"}, {.neg_inf = true}).harm, Harm::kCertain);
  EXPECT_EQ(InfoOf({"x"}, {true, true, true}).harm, Harm::kCertain);
  EXPECT_EQ(InfoOf({"x/grad"}, {true, true, true}).harm, Harm::kNone);
}

}  // namespace
}  // namespace outfeed::watchdog
