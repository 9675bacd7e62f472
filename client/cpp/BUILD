# The C++ client. Programs depend on :run to log, and on :client to read.

package(default_visibility = ["//client:__subpackages__"])

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        ":text",
        "@conda//:absl",
        "@conda//:json",
    ],
)

cc_library(
    name = "connection",
    srcs = [
        "connection.cc",
        "endpoint.cc",
    ],
    hdrs = [
        "connection.h",
        "endpoint.h",
    ],
    deps = [
        ":text",
        "//status:macros",
        "@conda//:absl",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = [
        "client.h",
        "query_options.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":connection",
        ":text",
        "//proto:query_proto",
        "//proto:run_proto",
        "//proto:tensor_conversion",
        "//status:macros",
        "@conda//:absl",
    ],
)
