# The embedded engine.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//server/base",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
        "@conda//:rocksdb",
    ],
)

cc_folder_test(
    deps = [
        "//server/store",
        "@conda//:absl",
    ],
)
