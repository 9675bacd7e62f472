load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = ["//server:__subpackages__"])

cc_proto(
    name = "records",
    deps = ["//proto:writer"],
)

cc_library(
    name = "run_view",
    srcs = ["run_view.cc"],
    hdrs = [
        "clock.h",
        "run_view.h",
    ],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "user_text",
    srcs = ["user_text.cc"],
    hdrs = ["user_text.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "lineage",
    srcs = [
        "launch_summary.cc",
        "launches.cc",
        "lifetime.cc",
        "lineage.cc",
        "roster.cc",
        "stops.cc",
    ],
    hdrs = [
        "launch_summary.h",
        "launches.h",
        "lifetime.h",
        "lineage.h",
        "roster.h",
        "stops.h",
    ],
    deps = [
        ":records_proto",
        ":run_view",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "catalog",
    srcs = [
        "catalog.cc",
        "hello.cc",
    ],
    hdrs = [
        "catalog.h",
        "hello.h",
    ],
    deps = [
        ":lineage",
        ":records_proto",
        ":run_view",
        ":user_text",
        "//proto:ingest_proto",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "run_config",
    srcs = [
        "config_json.cc",
        "run_config.cc",
    ],
    hdrs = [
        "config_json.h",
        "run_config.h",
    ],
    deps = [
        ":catalog",
        ":lineage",
        ":records_proto",
        ":user_text",
        "//proto:run_proto",
        "//server/store",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "writer_status",
    srcs = [
        "gaps.cc",
        "run_status.cc",
        "writer_status.cc",
    ],
    hdrs = [
        "gaps.h",
        "run_status.h",
        "writer_status.h",
    ],
    deps = [
        ":catalog",
        ":lineage",
        ":records_proto",
        ":run_view",
        ":user_text",
        "//proto:run_proto",
        "//server/store",
        "@conda//:absl",
    ],
)

cc_test(
    name = "runs_test",
    srcs = ["runs_test.cc"],
    deps = [
        ":catalog",
        ":run_config",
        ":user_text",
        ":writer_status",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
