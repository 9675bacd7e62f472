load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = ["//server:__subpackages__"])

cc_proto(
    name = "records",
    deps = ["//proto:writer"],
)

cc_library(
    name = "run_view",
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
    name = "catalog",
    srcs = [
        "attempts.cc",
        "attempts.h",
        "catalog.cc",
        "hello.cc",
        "roster.cc",
    ],
    hdrs = [
        "catalog.h",
        "hello.h",
        "roster.h",
    ],
    deps = [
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
    srcs = ["run_config.cc"],
    hdrs = ["run_config.h"],
    deps = [
        ":records_proto",
        ":user_text",
        "//server/store",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "writer_status",
    srcs = ["writer_status.cc"],
    hdrs = ["writer_status.h"],
    deps = [
        ":catalog",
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
