# Serves the table of methods over gRPC.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "health",
)

cc_folder(
    deps = [
        ":health_proto",
        "//formats/text",
        "//server/admin/tokens",
        "//server/base",
        "//server/services",
        "//server/transport",
        "//server/transport/auth",
        "//status:macros",
        "@conda//:absl",
        "@conda//:grpc",
        "@conda//:grpc_reflection",
    ],
)

cc_folder_test(
    deps = [
        "//proto:ingest_proto",
        "@conda//:absl",
        "@conda//:grpc",
    ],
)
