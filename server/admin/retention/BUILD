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
        "//proto:run_proto",
        "//server/base",
        "//server/runs",
        "//server/series",
        "//server/series/evaluation",
        "//server/store",
        "//server/watchdog/alerts",
        "//server/watchdog/rules:records_proto",
        "//server/watchdog/why",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
        "//proto:batch_proto",
        "//server/runs",
        "//server/series",
        "//server/series/evaluation",
        "//server/testing",
        "@conda//:absl",
    ],
)
