# Tensors in memory and their summaries. Nothing here knows of gRPC or protobuf.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//:__subpackages__"])

cc_folder(
    apart = [
        "convert.cc",
        "kernels.cc",
    ],
    exclude = [
        "reference.cc",
        "reference.h",
        "summarize_benchmark.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//status:macros",
        "@conda//:absl",
        "@conda//:highway",
    ],
)

cc_library(
    name = "reference",
    testonly = True,
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    deps = [":tensor"],
)

cc_folder_test(
    size = "small",
    # The kernels under test keep their own flags; optimising the assertions only costs time.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [":reference"],
)

# Run by ./run bench stats.
cc_binary(
    name = "summarize_benchmark",
    srcs = ["summarize_benchmark.cc"],
    deps = [":tensor"],
)
