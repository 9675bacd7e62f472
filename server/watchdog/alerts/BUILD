# Alerts, stops and rule settings, as the store holds them.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//proto:watchdog_proto",
        "//server/runs",
        "//server/store",
        "//server/watchdog/rules",
        "//server/watchdog/rules:records_proto",
        "@conda//:absl",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "//server/watchdog/testing:rule_tester",
        "//server/watchdog/testing:stored_run",
    ],
)
