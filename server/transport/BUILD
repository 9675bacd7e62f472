# Addresses to listen on.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
    ],
)
