package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "grant",
    srcs = ["grant.cc"],
    hdrs = ["grant.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "call",
    hdrs = ["call.h"],
    deps = [
        ":grant",
        "@conda//:absl",
    ],
)

cc_library(
    name = "work_pool",
    srcs = ["work_pool.cc"],
    hdrs = ["work_pool.h"],
    deps = [
        "//server/metrics",
        "@conda//:absl",
    ],
)

cc_library(
    name = "method_table",
    hdrs = [
        "method_table.h",
        "stream.h",
    ],
    deps = [
        ":call",
        ":grant",
        ":work_pool",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = ["@conda//:absl"],
)
