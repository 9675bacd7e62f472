#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

Diagnosis DiagnoseText(std::string_view operation) {
  Diagnosis found = DiagnoseOperation(FromText<v1::Operation>(operation));
  found.source = nullptr;
  return found;
}

TEST(OperationCausesTest, InputsTellTheKind) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {R"(name: "_softmax" operands {dtype: 2 neg_inf_count: 4 rows_all_neg_inf: 1})",
       "masked_row"},
      {R"(name: "mul" operands {dtype: 2 neg_inf_count: 4 rows_all_neg_inf: 1})", "masked_value"},
      {R"(name: "nll_loss_forward" operands {name: "target" dtype: 10 min: -100 max: -100} operands {name: "ignore_index" min: -100})",
       "no_labels"},
      {R"(name: "mean" operands {dtype: 2 shape: 0})", "empty_mean"},
      {R"(name: "log" operands {dtype: 2 at_fault: 0})", "log_of_zero"},
      {R"(name: "log" operands {dtype: 2 at_fault: -1} result {nan_count: 1})", "out_of_domain"},
      {R"(name: "div" operands {dtype: 2 at_fault: 0})", "division_by_zero"},
      {R"(name: "div" operands {dtype: 3 at_fault: 0 zero_count: 1 lost_epsilon: 1e-8})",
       "lost_epsilon"},
      {R"(name: "div" node: "SqrtBackward0" operands {dtype: 2 at_fault: 0})", "root_of_zero"},
      {R"(name: "div" operands {dtype: 3 zero_count: 5} wide_result: 1e6 result {dtype: 3})",
       "overflow"},
      {R"(name: "exp" operands {dtype: 2 at_fault: 800} wide_result: inf result {dtype: 2 pos_inf_count: 1})",
       "overflow"},
      {R"(name: "mul" operands {dtype: 2} operands {nan_count: 1})", "bad_number"},
      {R"(name: "_ctc_loss" ctc {samples: 2 too_short: 1})", "ctc_too_short"},
      {R"(name: "linalg_solve" operands {dtype: 2} result {nan_count: 1})", "operation"},
      {"result {role: TENSOR_ROLE_INPUT}", "bad_input"},
      {"result {role: TENSOR_ROLE_WEIGHT}", "bad_weight"},
      {R"(unknown_because: "it is sharded")", ""}};
  for (const auto& [operation, kind] : cases)
    EXPECT_EQ(DiagnoseText(operation).kind, kind) << operation;
}

TEST(OperationCausesTest, OverflowTellsHowFarAndFromWhat) {
  const Diagnosis found = DiagnoseText(R"(
      name: "bmm" module: "attn" wide_result: 120000 result {dtype: 3 shape: [4, 8] pos_inf_count: 2}
      operands {name: "self" dtype: 3 shape: [4, 2] min: -216 max: 241 made_by: "mm" made_at {file: "/a/model.py" line: 9}})");
  EXPECT_EQ(found.summary, "`bmm` in attn overflowed float16.");
  EXPECT_THAT(found.evidence, ElementsAre("Its result would be 1.2e5, and float16 ends at 65,504.",
                                          "It made Inf in 2 of 32 values.",
                                          "Its input `self` (float16, [4, 2]) lies between -216 "
                                          "and 241; it came from mm at model.py:9."));
}

TEST(OperationCausesTest, WhatTheJobSendsIsCutBetweenCharacters) {
  v1::SourceLine line;
  line.set_text("a" + std::string(1000, 'e').replace(198, 1, "\u00e9"));
  EXPECT_EQ(Bounded(line).text(), "a" + std::string(198, 'e'));
}

}  // namespace
}  // namespace outfeed::watchdog
