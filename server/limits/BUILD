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
