# Linked into every program that is built for ThreadSanitizer.
cc_library(
    name = "annotations",
    srcs = [
        "abseil_locks.cc",
        "grpc_callbacks.cc",
    ],
    linkopts = ["-ldl"],
    linkstatic = True,
    tags = ["manual"],
    visibility = ["//visibility:public"],
    deps = [
        "@conda//:absl",
        "@conda//:grpc",
    ],
    alwayslink = True,
)

cc_test(
    name = "planted_test",
    srcs = ["planted_test.cc"],
    tags = ["manual"],
    deps = [
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
