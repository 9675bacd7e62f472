load("//third_party:proto.bzl", "cc_proto")

cc_proto(
    name = "config",
    visibility = ["//server:__subpackages__"],
    deps = ["//proto:watchdog"],
)
