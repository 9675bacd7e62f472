# Finds damage, and keeps what can be read.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//formats/text",
        "//proto:writer_proto",
        "//server/admin/tokens",
        "//server/runs",
        "//server/series",
        "//server/series/evaluation:parts_proto",
        "//server/series/kinds",
        "//server/store",
        "//server/store/rocksdb",
        "//status:macros",
        "@conda//:absl",
        "@conda//:rocksdb",
    ],
)

cc_folder_test(
    deps = [
        "//proto:batch_proto",
        "//server/runs",
        "//server/series",
        "//server/series/evaluation",
        "//server/testing",
        "@conda//:absl",
    ],
)
