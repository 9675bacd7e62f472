# Metrics that are made from parts: error rates, AUC and norms.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "parts",
    deps = ["//proto:batch"],
)

cc_folder(
    deps = [
        ":parts_proto",
        "//decoder/service",
        "//proto:batch_proto",
        "//server/base",
        "//server/runs",
        "//server/series",
        "//server/store",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
    ],
)
