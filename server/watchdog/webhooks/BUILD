# Tells other systems of alerts.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "settings",
    deps = ["//proto:watchdog"],
)

cc_folder(
    deps = [
        ":settings_proto",
        "//formats/text",
        "//proto:watchdog_proto",
        "//server/base",
        "//server/runs",
        "//server/series",
        "//server/store",
        "//server/watchdog/alerts",
        "//server/watchdog/rules",
        "//server/watchdog/rules:records_proto",
        "//status:macros",
        "@conda//:absl",
        "@conda//:curl",
        "@conda//:protobuf",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "//server/watchdog/alerts",
        "//server/watchdog/testing:http_receiver",
        "//server/watchdog/testing:stored_run",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)
