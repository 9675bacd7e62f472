package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    deps = [
        "@conda//:absl",
        "@conda//:spdlog",
    ],
)
