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
