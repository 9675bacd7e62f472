# The embedded engine.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder")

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
