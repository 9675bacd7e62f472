load("//third_party:proto.bzl", "cc_proto")

cc_proto(name = "health")

cc_library(
    name = "grpc_face",
    srcs = [
        "grpc_face.cc",
        "reactors.cc",
        "reactors.h",
    ],
    hdrs = ["grpc_face.h"],
    visibility = ["//server:__pkg__"],
    deps = [
        ":health_proto",
        "//server/access:face_parts",
        "//server/access:gate",
        "//server/access:secret",
        "//server/api:address",
        "//server/api:method_table",
        "//server/runs:user_text",
        "//status:macros",
        "@conda//:absl",
        "@conda//:grpc",
        "@conda//:grpc_reflection",
    ],
)
