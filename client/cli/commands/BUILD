# The commands. Each describes its parameters, makes a few calls and prints, so they are optimised only lightly.

load("//third_party:folder.bzl", "cc_folder")

package(default_visibility = ["//client/cli:__subpackages__"])

cc_folder(
    copts = ["-O1"],
    deps = [
        "//client/cli",
        "//client/cli/output",
        "//client/cpp/base",
        "//client/cpp/decoding",
        "//client/cpp/reading",
        "//client/cpp/transport",
        "//client/transfer",
        "//decoder/service",
        "//decoder/text",
        "//formats",
        "//formats/backup",
        "//formats/text",
        "//proto:access_proto",
        "//proto:decode_proto",
        "//proto:storage_proto",
        "//proto:tensor_conversion",
        "//status:macros",
        "//tensor",
        "//version",
        "@conda//:absl",
    ],
)
