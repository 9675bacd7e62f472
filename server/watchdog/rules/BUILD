# What counts as going wrong.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "records",
    deps = ["//proto:watchdog"],
)

cc_folder(
    within = "**/",
    deps = [
        ":records_proto",
        "//formats/text",
        "//proto:batch_proto",
        "//proto:run_proto",
        "//proto:watchdog_proto",
        "//server/store",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)
