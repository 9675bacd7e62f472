# The kinds of record that a series can hold. kinds.h lists them.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//proto:batch_proto",
        "//proto:query_proto",
        "//proto:tensor_conversion",
        "//proto:writer_proto",
        "//server/store",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
        "@conda//:zstd",
    ],
)

cc_folder_test(
    deps = [
        "@conda//:protobuf",
    ],
)
