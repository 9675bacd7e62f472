load("//third_party:proto.bzl", "cc_proto")

cc_proto(
    name = "settings",
    visibility = ["//server:__subpackages__"],
    deps = ["//proto:watchdog"],
)
