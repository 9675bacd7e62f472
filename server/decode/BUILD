# Serves the decoder.

package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "decode",
    srcs = ["decode_methods.cc"],
    hdrs = ["decode_methods.h"],
    deps = [
        "//decoder/service",
        "//decoder/service:decode_session",
        "//proto:decode_proto",
        "//server/api:method_table",
        "//server/api:work_pool",
        "//server/upload",
        "//status:macros",
        "@conda//:absl",
    ],
)
