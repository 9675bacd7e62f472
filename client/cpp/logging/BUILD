# Run: its queue, its batches and its writers. What needs a server is tested in tests/conformance.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//client/cpp:users"])

# Apart from the rest, since `outfeed import` needs only this.
cc_library(
    name = "batch_builder",
    srcs = ["batch_builder.cc"],
    hdrs = [
        "batch_builder.h",
        "scalar.h",
    ],
    deps = [
        "//formats/text",
        "//proto:batch_proto",
        "@conda//:absl",
    ],
)

cc_folder(
    exclude = [
        "batch_builder.cc",
        "batch_builder.h",
        "scalar.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":batch_builder",
        "//client/cpp/base",
        "//client/cpp/decoding",
        "//client/cpp/logging/endings",
        "//client/cpp/spool",
        "//client/cpp/transport",
        "//formats/text",
        "//proto:batch_proto",
        "//proto:tensor_conversion",
        "//proto:writer_proto",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "@conda//:absl",
    ],
)
