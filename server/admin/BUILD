# Looks after the store: backups and copies, and the record of an import's claim.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "records",
    deps = ["//proto:transfer"],
)

cc_folder(
    deps = [
        "//formats/backup",
        "//formats/text",
        "//proto:storage_proto",
        "//server/admin/tokens",
        "//server/base",
        "//server/runs",
        "//server/runs:records_proto",
        "//server/store",
        "//server/store:engines",
        "//server/store/rocksdb",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
        "//server/runs",
        "//server/runs:records_proto",
        "//server/store",
        "//server/testing",
    ],
)
