package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "metrics",
    srcs = [
        "metrics.cc",
        "process.cc",
        "process.h",
    ],
    hdrs = [
        "exposition.h",
        "metrics.h",
    ],
    deps = [
        "@conda//:absl",
        "@conda//:prometheus",
    ],
)

cc_library(
    name = "run_series",
    srcs = ["run_series.cc"],
    hdrs = ["run_series.h"],
    deps = [
        ":metrics",
        "//server/log",
        "//server/query",
        "//server/runs:writer_status",
        "@conda//:absl",
        "@conda//:prometheus",
    ],
)
