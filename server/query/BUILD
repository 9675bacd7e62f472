package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "query",
    srcs = [
        "average.cc",
        "buckets.h",
        "charts.cc",
        "ctc_examples.cc",
        "history.cc",
        "latest_points.cc",
        "latest_points.h",
        "latest_values.cc",
        "listing.cc",
        "point_columns.h",
        "positions.cc",
        "positions.h",
        "scalars.cc",
        "scalars.h",
        "scope.cc",
        "tail.cc",
        "tensors.cc",
    ],
    hdrs = [
        "latest_values.h",
        "queries.h",
        "scope.h",
    ],
    deps = [
        "//decoder/service:evaluation",
        "//decoder/text:edit_distance",
        "//proto:query_proto",
        "//proto:tensor_conversion",
        "//server/api:call",
        "//server/evaluation:part_store",
        "//server/runs:catalog",
        "//server/runs:user_text",
        "//server/runs:writer_status",
        "//server/series:kinds",
        "//server/series:shard",
        "//server/series:snapshot",
        "@conda//:absl",
    ],
)

cc_test(
    name = "model_test",
    srcs = [
        "model_test.cc",
        "plain_model.h",
    ],
    deps = [
        ":query",
        "//proto:query_proto",
        "//proto:tensor_conversion",
        "//server/series:kinds",
        "//server/series:seal",
        "//server/series:shard",
        "//server/store:memory_store",
        "//status:test_macros",
        "//tensor",
        "@conda//:gtest_main",
    ],
)
