# CTC search, scoring and alignment. Only service/ knows of protobuf, and nothing here of gRPC.

package(default_visibility = ["//:__subpackages__"])

# Without this, position-independent code calls its own small methods instead of inlining them.
HOT_COPTS = ["-fno-semantic-interposition"]

cc_library(
    name = "log_add",
    srcs = ["log_add.cc"],
    hdrs = ["log_add.h"],
    visibility = ["//decoder:__subpackages__"],
)

cc_library(
    name = "tree_arena",
    hdrs = ["tree_arena.h"],
    visibility = ["//decoder:__subpackages__"],
)

cc_library(
    name = "path",
    hdrs = ["path.h"],
)

cc_library(
    name = "emissions",
    srcs = ["emissions.cc"],
    hdrs = ["emissions.h"],
    deps = [
        "//status:macros",
        "//tensor:view",
        "@conda//:absl",
    ],
)

cc_library(
    name = "frame",
    srcs = [
        "frame.cc",
        "frame_kernels.cc",
    ],
    hdrs = [
        "frame.h",
        "frame_kernels.h",
    ],
    copts = HOT_COPTS,
    deps = [
        ":emissions",
        ":log_add",
        "//status:macros",
        "//tensor:convert",
        "//tensor:simd_targets",
        "@conda//:absl",
        "@conda//:highway",
    ],
)

cc_library(
    name = "beam",
    srcs = [
        "beam.cc",
        "prefix_trie.cc",
    ],
    hdrs = [
        "beam.h",
        "prefix_trie.h",
    ],
    copts = HOT_COPTS,
    visibility = ["//visibility:private"],
    deps = [
        ":frame",
        ":log_add",
        ":path",
        ":tree_arena",
        "//decoder/language:text_scorer",
    ],
)

cc_library(
    name = "search",
    srcs = [
        "beam_search.cc",
        "greedy_search.cc",
        "tensorflow_search.cc",
    ],
    hdrs = [
        "prefix_search.h",
        "search.h",
    ],
    deps = [
        ":beam",
        ":frame",
        ":log_add",
        ":path",
        "//decoder/language:text_scorer",
    ],
)

cc_library(
    name = "alignment",
    srcs = ["alignment.cc"],
    hdrs = ["alignment.h"],
    deps = [
        ":emissions",
        ":frame",
        ":log_add",
        ":path",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "reference",
    testonly = True,
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    visibility = ["//decoder:__subpackages__"],
    deps = [
        ":emissions",
        ":path",
        ":search",
    ],
)

cc_test(
    name = "decoder_test",
    size = "small",
    srcs = [
        "frame_test.cc",
        "search_test.cc",
    ],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":alignment",
        ":frame",
        ":log_add",
        ":reference",
        ":search",
        "//status:test_macros",
        "//tensor:simd_targets",
        "@conda//:gtest_main",
        "@conda//:highway",
    ],
)
