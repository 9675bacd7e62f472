load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = ["//server:__subpackages__"])

cc_proto(
    name = "parts",
    deps = ["//proto:batch"],
)

cc_library(
    name = "part_store",
    srcs = [
        "auc.cc",
        "part_store.cc",
    ],
    hdrs = [
        "auc.h",
        "part_store.h",
    ],
    deps = [
        ":parts_proto",
        "//proto:batch_proto",
        "//server/runs:run_view",
        "//server/series:snapshot",
        "//server/store",
        "@conda//:absl",
    ],
)

cc_library(
    name = "evaluator",
    srcs = ["evaluator.cc"],
    hdrs = [
        "evaluator.h",
        "slot_shares.h",
    ],
    deps = [
        ":part_store",
        "//decoder/service",
        "//decoder/service:evaluation",
        "//proto:batch_proto",
        "//server/api:work_pool",
        "//server/runs:catalog",
        "//server/series:shard_scheduler",
        "@conda//:absl",
    ],
)

cc_test(
    name = "slot_shares_test",
    srcs = [
        "slot_shares.h",
        "slot_shares_test.cc",
    ],
    deps = [
        "//server/store",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
