# CTC search, scoring and alignment. Only service/ knows of protobuf, and nothing here of gRPC.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//:__subpackages__"])

# What text/ and language/ use too. The searches depend on those folders.
BASE = [
    "log_add.cc",
    "log_add.h",
    "path.h",
    "tree_arena.h",
]

cc_library(
    name = "base",
    srcs = BASE[:1],
    hdrs = BASE[1:],
    visibility = ["//decoder:__subpackages__"],
)

cc_folder(
    apart = ["frame_kernels.cc"],
    # Without this, position-independent code calls its own small methods instead of inlining them.
    copts = ["-fno-semantic-interposition"],
    exclude = BASE + [
        "reference.cc",
        "reference.h",
    ],
    deps = [
        ":base",
        "//decoder/language",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
        "@conda//:highway",
    ],
)

cc_library(
    name = "reference",
    testonly = True,
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    visibility = ["//decoder:__subpackages__"],
    deps = [":decoder"],
)

cc_folder_test(
    size = "small",
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [":reference"],
)
