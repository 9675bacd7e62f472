# Moves logs into runs, and runs out into files.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//client/cli:__subpackages__"])

cc_folder(
    deps = [
        "//client/cpp/base",
        "//client/cpp/logging:batch_builder",
        "//client/cpp/reading",
        "//formats",
        "//formats/logs",
        "//proto:batch_proto",
        "//proto:ingest_proto",
        "//proto:tensor_conversion",
        "//proto:transfer_proto",
        "//status:macros",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_folder_test(
    size = "small",
    deps = [],
)
