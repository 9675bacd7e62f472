# Who a caller is, what they may do, and TLS.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//formats",
        "//formats/text",
        "//server/admin/tokens",
        "//server/base",
        "//server/services",
        "//server/store",
        "//server/transport",
        "//sockets",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
        "//server/admin/tokens",
        "//server/store",
        "//server/testing",
        "@conda//:absl",
    ],
)
