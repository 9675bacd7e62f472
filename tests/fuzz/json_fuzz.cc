// JSON as emissions, and any log whose format is told by its content.

#include "absl/strings/str_cat.h"
#include "formats/logs/tensor_cells.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {

std::vector<std::string> Seeds() {
  const TensorSummary summary = {.count = 2,
                                 .zero_count = 1,
                                 .mean = 2,
                                 .std = 2,
                                 .min = 0,
                                 .max = 4,
                                 .histogram = {{}, {{64, 1}}}};
  std::string tensor;
  logs::AppendTensorMember({.shape = {2}, .summary = summary}, tensor);
  return {
      "[[0.5, -Infinity], /* two */ [NaN, 1e-3],]",
      "[1, 2]\n[3, 4]\n",
      "{\"step\": 1, \"epoch\": 0, \"a\": {\"\\u00e9\": 2, \"b\": [1, true]}, \"time\": 1.7e9}\n",
      absl::StrCat("{\"name\": \"w\", \"step\": 2, ", tensor, "}\n"),
      R"({"log_history": [{"epoch": 0.5, "loss": 1.5, "step": 10}, {"eval_loss": 1, "step": 10}]})",
      R"({"mode": "train", "epoch": 1, "iter": 50, "lr": 0.02, "loss": 1.25}
         {"mode": "val", "epoch": 1, "iter": 5, "mAP": 0.25})",
      R"(epoch: 1, step: 2, a: 0.50, b: 1.50
         epoch: 2, step: 1, a: 0.25, b: 2.25
         2026-01-31 14:05:09==== EvalCallBack model.eval(): dict_values([0.75]); eval_time: 12s)",
  };
}

bool Try(std::string_view input) {
  const bool is_matrix = TryEmissions(input);
  return TryLog(input, std::nullopt) || is_matrix;
}

}  // namespace outfeed::fuzz
