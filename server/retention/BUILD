load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = ["//server:__subpackages__"])

cc_proto(name = "policy")

cc_library(
    name = "run_survey",
    srcs = ["run_survey.cc"],
    hdrs = ["run_survey.h"],
    deps = [
        "//server/runs:catalog",
        "//server/runs:writer_status",
        "//server/series:shard",
        "//server/store",
        "@conda//:absl",
    ],
)

cc_library(
    name = "retention",
    srcs = ["retention.cc"],
    hdrs = ["retention.h"],
    deps = [
        ":policy_proto",
        ":run_survey",
        "//server/log",
        "//server/metrics",
        "//server/runs:catalog",
        "//server/runs:run_config",
        "//server/runs:user_text",
        "//server/series:sealer",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "retention_test",
    srcs = ["retention_test.cc"],
    deps = [
        ":retention",
        "//server/runs:catalog",
        "//server/runs:run_config",
        "//server/runs:writer_status",
        "//server/series:sealer",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
