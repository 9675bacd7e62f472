# Tokens and the certificate authority, as the store holds them.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "records",
    deps = ["//proto:access"],
)

cc_folder(
    deps = [
        ":records_proto",
        "//formats/text",
        "//proto:access_proto",
        "//server/base",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
        "@conda//:openssl",
    ],
)

cc_folder_test(
    deps = [
        "//server/testing",
    ],
)
