# Keeps the store within limits of age and size.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "policy",
)

cc_folder(
    deps = [
        ":policy_proto",
        "//formats/text",
        "//server/base",
        "//server/runs",
        "//server/series",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
        "//server/runs",
        "//server/series",
        "//server/testing",
    ],
)
