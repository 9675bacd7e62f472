# One implementation of each query.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//decoder/service",
        "//decoder/text",
        "//formats/text",
        "//proto:overview_proto",
        "//proto:query_proto",
        "//proto:tensor_conversion",
        "//proto:transfer_proto",
        "//server/base",
        "//server/runs",
        "//server/series",
        "//server/series/evaluation",
        "//server/series/kinds",
        "//server/store",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
    ],
)
