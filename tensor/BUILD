# Tensors in memory and their summaries. Nothing here knows of gRPC or protobuf.

package(default_visibility = ["//:__subpackages__"])

# All public headers.
cc_library(
    name = "tensor",
    visibility = ["//visibility:public"],
    deps = [
        ":convert",
        ":padding",
        ":summarize",
        ":summary",
        ":view",
    ],
)

cc_library(
    name = "view",
    srcs = [
        "dtype.cc",
        "row_mask.cc",
        "tensor_view.cc",
    ],
    hdrs = [
        "dtype.h",
        "row_mask.h",
        "tensor.h",
        "tensor_view.h",
    ],
    deps = [
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "padding",
    srcs = ["padding.cc"],
    hdrs = ["padding.h"],
    deps = [
        ":view",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "simd_targets",
    hdrs = ["simd_targets.h"],
    deps = ["@conda//:highway"],
)

cc_library(
    name = "convert",
    srcs = ["convert.cc"],
    hdrs = ["convert.h"],
    deps = [
        ":simd_targets",
        ":view",
        "@conda//:highway",
    ],
)

cc_library(
    name = "moments",
    hdrs = ["moments.h"],
    visibility = ["//visibility:private"],
)

cc_library(
    name = "summary",
    srcs = [
        "histogram.cc",
        "summary.cc",
    ],
    hdrs = [
        "histogram.h",
        "summary.h",
    ],
    deps = [
        ":moments",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "kernels",
    srcs = ["kernels.cc"],
    hdrs = ["kernels.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":simd_targets",
        ":summary",
        "@conda//:highway",
    ],
)

cc_library(
    name = "summarize",
    srcs = [
        "histogram_builder.cc",
        "histogram_builder.h",
        "summarize.cc",
    ],
    hdrs = ["summarize.h"],
    deps = [
        ":convert",
        ":kernels",
        ":moments",
        ":padding",
        ":summary",
        ":view",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "reference",
    testonly = True,
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    deps = [
        ":summary",
        ":view",
    ],
)

cc_test(
    name = "tensor_test",
    size = "small",
    srcs = [
        "summarize_test.cc",
        "tensor_test.cc",
    ],
    # The kernels under test keep their own flags; optimising the assertions only costs time.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":kernels",
        ":reference",
        ":simd_targets",
        ":tensor",
        "//status:test_macros",
        "@conda//:gtest_main",
        "@conda//:highway",
    ],
)

# Run by ./run bench stats.
cc_binary(
    name = "summarize_benchmark",
    srcs = ["summarize_benchmark.cc"],
    deps = [
        ":simd_targets",
        ":tensor",
        "@conda//:highway",
    ],
)
