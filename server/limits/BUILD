package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "series_limit",
    srcs = ["series_limit.cc"],
    hdrs = ["series_limit.h"],
    deps = [
        "//proto:batch_proto",
        "//server/runs:user_text",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "series_limit_test",
    srcs = ["series_limit_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":series_limit",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
