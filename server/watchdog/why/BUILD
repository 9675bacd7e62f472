# Where a failure began, and the raw tensors that show it.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//formats/text",
        "//proto:run_proto",
        "//proto:tensor_conversion",
        "//proto:watchdog_proto",
        "//server/base",
        "//server/runs",
        "//server/series",
        "//server/series/kinds",
        "//server/store",
        "//server/watchdog/rules",
        "//server/watchdog/rules:records_proto",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "//server/series",
        "//server/watchdog/testing:rule_tester",
        "//server/watchdog/testing:stored_run",
    ],
)
