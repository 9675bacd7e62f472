#ifndef OUTFEED_TESTS_FUZZ_SAMPLE_BATCH_H_
#define OUTFEED_TESTS_FUZZ_SAMPLE_BATCH_H_

#include <string_view>

namespace outfeed::fuzz {

// The parts of a v1::Batch as text. Each needs the names.
inline constexpr std::string_view kSampleNames = R"(number: 1 names: ["loss", "w", "eval"] )";
inline constexpr std::string_view kSampleParts[] = {
    R"(scalars { steps: [1, 2, 3] times_ms: [5, 6, 7] sizes: [1, 2, 1] epochs: [0, 0, 1]
                 counts: [8, 8, 4] orders: [1, 2, 3] name_indexes: [0, 0, 2, 0]
                 values: [2, 1.5, 0.5, nan] })",
    R"(tensors { name_index: 1 step: 2 epoch: 0 role: TENSOR_ROLE_GRADIENT mask { valid_rows: 1 }
                 tensor { dtype: D_TYPE_FLOAT16 shape: [2, 2] data: "\0<\0|\1\2\3\4" } }
       tensors { name_index: 1 step: 3 tensor { shape: 2 values: [1, -3] } })",
    R"(tensors { name_index: 1 step: 2 tensor { dtype: D_TYPE_FLOAT32 shape: 3 }
                 summary { count: 3 zero_count: 1 mean: 0.6 std: 2.5 min: -2 max: 4 histogram {
                   negative_bins: 32 negative_counts: 1 positive_bins: 64 positive_counts: 1 }}})",
    R"(evaluations { name_index: 2 step: 1
                     predictions { scores: [0.1, 0.7, 0.7] labels: [false, true, false] } }
       evaluations { name_index: 1 step: 1 ctc {
         batch { emissions { shape: [1, 2, 3] values: [3, 0, 0, 0, 0, 3] } lengths: 2 }
         references { text: "a" } format { kind: EMISSION_KIND_LOGITS blank: 2 vocabulary { tokens: ["a", "b", "_"] } } } })",
    R"(config_updates { json: '{"rate": 0.1, "model": {"depth": [1, 2]}}' } tags: "a"
       dropped { points: 2 reason: "full" } rules_json: '{}')",
};

}  // namespace outfeed::fuzz

#endif  // OUTFEED_TESTS_FUZZ_SAMPLE_BATCH_H_
