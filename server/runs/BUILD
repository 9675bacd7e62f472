# Names, writers, attempts, states and configs.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "records",
    deps = ["//proto:writer"],
)

cc_folder(
    deps = [
        ":records_proto",
        "//formats/text",
        "//proto:ingest_proto",
        "//proto:run_proto",
        "//proto:writer_proto",
        "//server/base",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
        "@conda//:json",
        "@conda//:protobuf",
    ],
)

cc_folder_test(
    deps = [
        ":records_proto",
        "//proto:batch_proto",
        "//proto:run_proto",
        "//server/testing",
        "@conda//:absl",
    ],
)
