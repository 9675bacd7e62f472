package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "metrics",
    srcs = ["metrics.cc"],
    hdrs = [
        "exposition.h",
        "metrics.h",
    ],
    deps = [
        "@conda//:absl",
        "@conda//:prometheus",
    ],
)
