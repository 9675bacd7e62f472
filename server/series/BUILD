# The journal, sealing, chunks and snapshots.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//formats/text",
        "//proto:batch_proto",
        "//server/base",
        "//server/runs",
        "//server/series/kinds",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
        "//proto:batch_proto",
        "//server/series/kinds",
        "//server/testing",
    ],
)
