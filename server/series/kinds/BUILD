# The kinds of record that a series can hold. kinds.h lists them.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//server/store",
        "//tensor",
        "@conda//:absl",
        "@conda//:zstd",
    ],
)
