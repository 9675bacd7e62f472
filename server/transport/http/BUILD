# Serves the table of methods as JSON, with the dashboard and /metrics.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "bodies",
)

cc_folder(
    deps = [
        ":bodies_proto",
        "//formats/text",
        "//server/admin/tokens",
        "//server/base",
        "//server/services",
        "//server/transport",
        "//server/transport/auth",
        "//server/web:assets",
        "//status:macros",
        "@conda//:absl",
        "@conda//:httplib",
        "@conda//:protobuf",
    ],
)

cc_folder_test(
    deps = [
        "//proto:run_proto",
    ],
)
