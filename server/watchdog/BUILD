# Applies the rules to writers and runs.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//formats/text",
        "//proto:batch_proto",
        "//proto:query_proto",
        "//proto:watchdog_proto",
        "//server/base",
        "//server/query",
        "//server/runs",
        "//server/series",
        "//server/store",
        "//server/watchdog/alerts",
        "//server/watchdog/rules",
        "//server/watchdog/webhooks",
        "//server/watchdog/webhooks:settings_proto",
        "//server/watchdog/why",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
        "//server/runs",
        "//server/testing",
        "//server/watchdog/alerts",
        "//server/watchdog/testing:rule_tester",
        "@conda//:absl",
    ],
)
